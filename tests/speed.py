"""With JGCN_SLOW set, as in .ci/full, the slow tests run, and the others take all their cases."""

import os

IS_SLOW = bool(os.environ.get("JGCN_SLOW"))
