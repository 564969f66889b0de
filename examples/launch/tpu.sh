#!/usr/bin/env bash
# Asks for a spot TPU slice that runs a sweep as soon as it is granted:
#   ZONE=us-west4-a ./tpu.sh gs://BUCKET/jgcn.tar.gz --flagfile=arxiv.flags \
#       --data_dir=gs://BUCKET/data --out=gs://BUCKET/arxiv
# The first argument is jgcn's source archive, from `python -m build --sdist`. After a pre-emption,
# delete the request and repeat the command. Each host copies its log to logs/ beside the archive,
# every minute and as it ends. The slice costs money until you delete the request:
#   gcloud compute tpus queued-resources delete jgcn --zone=us-west4-a --force
set -euo pipefail
archive=${1:?give the gs:// path of the source archive, then the flags of the sweep}
shift
name=${NAME:-jgcn}
startup=$(mktemp)
trap 'rm -f "$startup"' EXIT

# Each host runs this as root. uv brings a Python that is new enough. jax is pinned, so that
# all hosts, and a slice that resumes days later, run the same programs.
cat >"$startup" <<SCRIPT
#!/bin/bash
set -e
export HOME=/root
mkdir -p /opt/jgcn && cd /opt/jgcn
exec >>sweep.log 2>&1
copy_log() { gcloud storage cp sweep.log $(printf %q "${archive%/*}/logs/$name")-"\$(hostname)".log &>/dev/null || true; }
while sleep 60; do copy_log; done &
trap "kill \$!; copy_log" EXIT
gcloud storage cp $(printf %q "$archive") jgcn.tar.gz
python3 -m pip install uv
python3 -m uv venv --clear --python 3.12 venv
python3 -m uv pip install --python venv 'jgcn[tpu,gcs] @ file:///opt/jgcn/jgcn.tar.gz' \\
  $(printf %q "jax==${JAX_VERSION:-0.10.2}")
venv/bin/jgcn depth_sweep --platform=tpu --distributed $(printf '%q ' "$@")
SCRIPT

gcloud compute tpus queued-resources create "$name" --node-id="$name" --spot \
  --zone="${ZONE:?set ZONE to one that has your TPU quota}" \
  --accelerator-type="${ACCELERATOR:-v5litepod-16}" \
  --runtime-version="${RUNTIME:-v2-alpha-tpuv5-lite}" \
  --scopes=https://www.googleapis.com/auth/cloud-platform \
  --metadata-from-file=startup-script="$startup"
