"""Serves a saved predictor over HTTP, to this machine alone.

    python serve.py model.jgcn edges.parquet nodes.parquet 8000

POST {"nodes": [ROW, …], "edges": [ROW, …]} with new nodes and their edges, and get their rows.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd

import jgcn

predictor = jgcn.load_predictor(sys.argv[1])
edges, nodes = map(pd.read_parquet, sys.argv[2:4])
predictor.predict(predictor.load_data(edges, nodes))  # This compiles, so that no request has to.


def answer(request: dict) -> str:
    new_edges, new_nodes = pd.DataFrame(request["edges"]), pd.DataFrame(request["nodes"])
    grown = (pd.concat(own, ignore_index=True) for own in [(edges, new_edges), (nodes, new_nodes)])
    table = predictor.predict(predictor.load_data(*grown), nodes=new_nodes["id"])
    return table.to_json(orient="records")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = 200, answer(request)
        except (KeyError, TypeError, ValueError) as error:  # jgcn.InputError is a ValueError.
            status, body = 400, json.dumps({"error": str(error)})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[4])), Handler)
print(f"Serving on port {server.server_port}.", flush=True)
server.serve_forever()
