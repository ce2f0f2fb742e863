"""Creates the container `box` in an emulator, copies a folder to `lake` in it, and prints a token that opens it."""

import base64
import hmac
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

endpoint, key, folder = sys.argv[1:]
grant = {"sp": "rwc", "ss": "b", "srt": "co", "se": "2100-01-01T00:00:00Z", "sv": "2019-12-12"}
signed = "\n".join(["account", grant["sp"], grant["ss"], grant["srt"], "", grant["se"], "", "", grant["sv"], ""])
token = urlencode(grant | {"sig": base64.b64encode(hmac.digest(base64.b64decode(key), signed.encode(), "sha256"))})
client = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def put(url: str, content: bytes) -> None:
    headers = {"x-ms-blob-type": "BlockBlob", "content-type": "application/octet-stream"}
    client.open(urllib.request.Request(url, content, headers, method="PUT"))


put(f"{endpoint}/box?restype=container&{token}", b"")
for path in filter(Path.is_file, Path(folder).rglob("*")):
    put(f"{endpoint}/box/lake/{path.relative_to(folder)}?{token}", path.read_bytes())
print(token)
