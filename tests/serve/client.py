"""Streams blocks with stubs that grpcio-tools generated, and prints one JSON line for each.

Usage: client.py ADDRESS REQUEST_AS_JSON
"""

import json
import sys

import grpc
from google.protobuf import json_format
from sf.firehose.v2 import firehose_pb2, firehose_pb2_grpc
from sf.stellar.type.v1 import block_pb2  # noqa: F401 (lets the payload be printed)


def main(address: str, request: str) -> None:
    options = [("grpc.max_receive_message_length", 1 << 30), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(address, options) as channel:
        blocks = firehose_pb2_grpc.StreamStub(channel).Blocks
        for response in blocks(json_format.Parse(request, firehose_pb2.Request())):
            print(json.dumps(json_format.MessageToDict(response)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
