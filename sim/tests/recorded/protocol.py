"""Writes protocol.json: the server's requests, and the fields of the messages that the importer's tests make.

usage: protocol.py FOLDER, where FOLDER is from `codex app-server generate-json-schema --experimental --out FOLDER`.
A field is a dotted path. One that may hold any key ends in `*`, and each word of an enum follows a `=`.
"""

import json
import sys
from pathlib import Path

METHODS = [
    "thread/start",
    "thread/resume",
    "thread/fork",
    "turn/start",
    "turn/interrupt",
    "thread/closed",
    "thread/settings/updated",
    "turn/started",
    "turn/completed",
    "item/started",
    "item/completed",
    "serverRequest/resolved",
    "warning",
    "configWarning",
    "thread/tokenUsage/updated",
    "item/commandExecution/requestApproval",
    "item/fileChange/requestApproval",
]
DEEPEST = 4


def fields(schema, definitions, path):
    if path.count(".") > DEEPEST:
        return
    yield path
    if schema is True or schema.get("additionalProperties"):
        yield f"{path}.*"
        return
    yield from (f"{path}={word}" for word in schema.get("enum", []))
    parts = [*schema.get("oneOf", []), *schema.get("anyOf", []), *schema.get("allOf", [])]
    parts += [definitions[schema["$ref"].rsplit("/", 1)[1]]] if "$ref" in schema else []
    parts += [schema["items"]] if "items" in schema else []
    for part in parts:
        yield from fields(part, definitions, path)
    for name, part in schema.get("properties", {}).items():
        yield from fields(part, definitions, f"{path}.{name}")


def messages(name):
    schema = json.loads((Path(sys.argv[1]) / f"{name}.json").read_text())
    for message in schema["oneOf"]:
        yield message["properties"]["method"]["enum"][0], message["properties"].get("params"), schema["definitions"]


known = {
    method: " ".join(sorted(set(fields(params, definitions, ""))))
    for name in ("ClientRequest", "ServerRequest", "ServerNotification")
    for method, params, definitions in messages(name)
    if method in METHODS
}
requests = [method for method, _, _ in messages("ServerRequest")]
Path(__file__).with_suffix(".json").write_text(json.dumps({"requests": requests, "fields": known}, indent=1) + "\n")
