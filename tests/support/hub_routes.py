"""The requests that the stand-in Hub answers. Faults and counts in `support.hub` go by these functions' names."""

import base64
import fnmatch
import hashlib
import json
import re
from urllib.parse import parse_qs, quote, urlencode

import yaml

TOKEN = "hf_dummy_write"
READ_TOKEN = "hf_dummy_read"
REPO = r"(?P<repo>[^/]+/[^/]+)"
ROUTES = []


def route(methods, pattern):
    def register(function):
        ROUTES.append((methods.split(), re.compile(pattern), function))
        return function

    return register


class Refuse(Exception):
    def __init__(self, status, code=None, **headers):
        self.status, self.code, self.headers = status, code, headers


def git_oid(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def require_writer(req):
    if req.token == READ_TOKEN:
        raise Refuse(403, X_Error_Message="You have read access but not the required permissions")
    if req.token != TOKEN:
        raise Refuse(401, X_Error_Message="Invalid credentials in Authorization header")


@route("POST", "/api/repos/create")
def create(hub, req):
    require_writer(req)
    spec = json.loads(req.body)
    repo = f"{spec['organization']}/{spec['name']}"
    status = 409 if repo in hub.repos else 200
    if status == 200:
        hub.create(repo, bool(spec.get("private")) or spec.get("visibility") == "private")
    return status, {"url": f"{hub.url}/datasets/{repo}"}, {}


@route("POST", f"/api/datasets/{REPO}/branch/(?P<name>.+)")
def branch(hub, req, repo, name):
    require_writer(req)
    start, _ = hub.at(repo, json.loads(req.body).get("startingPoint"))
    if name in hub.repos[repo].branches:
        raise Refuse(409)
    hub.repos[repo].branches[name] = start
    return {}


@route("POST", "/api/validate-yaml")
def validate_yaml(hub, req):
    header = re.match(r"---\r?\n(.*?)\n---", json.loads(req.body)["content"], re.S)
    licence = (yaml.load(header[1], yaml.CSafeLoader) or {}).get("license", "") if header else ""
    if isinstance(licence, str) and " " in licence:
        return 400, {"errors": [{"message": '"license" must be one of the known licences'}]}, {}
    return {}


@route("GET", f"/api/datasets/{REPO}(?:/revision/(?P<rev>.+))?")
def info(hub, req, repo, rev):
    sha, files = hub.at(repo, rev)
    siblings = [{"rfilename": path} for path in sorted(files)]
    return {"id": repo, "sha": sha, "private": hub.repos[repo].private, "siblings": siblings}


def describe(files):
    entries = {}
    for path, (data, is_lfs) in files.items():
        entries[path] = {"type": "file", "path": path, "size": len(data), "oid": git_oid(data)}
        if is_lfs:
            entries[path]["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
        while path := path.rpartition("/")[0]:
            entries[path] = {"type": "directory", "path": path, "size": 0, "oid": git_oid(path.encode())}
    return entries


@route("GET", f"/api/datasets/{REPO}/tree/(?P<rev>[^/]+)(?:/(?P<folder>.*))?")
def tree(hub, req, repo, rev, folder):
    entries = describe(hub.at(repo, rev)[1])
    if folder and entries.get(folder, {}).get("type") != "directory":
        raise Refuse(404, "EntryNotFound")
    prefix = folder + "/" if folder else ""
    deep = req.query.get("recursive", [""])[0].lower() == "true"
    rows = [e for p, e in sorted(entries.items()) if p.startswith(prefix) and (deep or "/" not in p[len(prefix) :])]
    start = int(req.query.get("cursor", [0])[0])
    stop, headers = start + hub.page_size, {}
    if stop < len(rows):
        here = f"{hub.link_url}/api/datasets/{repo}/tree/{rev}/{quote(folder or '', safe='')}"
        headers["Link"] = f'<{here}?recursive={deep}&cursor={stop}>; rel="next"'
    return 200, rows[start:stop], headers


@route("POST", f"/api/datasets/{REPO}/paths-info/(?P<rev>[^/]+)")
def paths_info(hub, req, repo, rev):
    entries = describe(hub.at(repo, rev)[1])
    is_json = "json" in req.headers.get("Content-Type", "")
    asked = (json.loads(req.body) if is_json else parse_qs(req.body.decode())).get("paths", [])
    return [entries[p] for p in asked if p in entries]


@route("POST", f"/api/datasets/{REPO}/preupload/(?P<rev>[^/]+)")
def preupload(hub, req, repo, rev):
    require_writer(req)
    files, answer = hub.at(repo, rev)[1], []
    known, ignored = describe(files), files.get(".gitignore", (b"",))[0].decode().split()
    for item in json.loads(req.body)["files"]:
        path = item["path"]
        old = known.get(path, {})
        mode = "lfs" if path.endswith(hub.lfs_suffixes) or item["size"] > 10**7 else "regular"
        ignore = any(fnmatch.fnmatch(path, pattern) for pattern in ignored)
        answer.append({"path": path, "uploadMode": mode, "shouldIgnore": ignore, "oid": old.get("lfs", old).get("oid")})
    return {"files": answer}


@route("POST", rf"/datasets/{REPO}\.git/info/lfs/objects/batch")
def lfs_batch(hub, req, repo):
    require_writer(req)
    objects = json.loads(req.body)["objects"]
    for obj in objects:
        if obj["oid"] not in hub.blobs:
            obj["actions"] = {"upload": {"href": f"{hub.url}/lfs/{obj['oid']}"}}
    return {"transfer": "basic", "objects": objects}


@route("GET", f"/api/datasets/{REPO}/xet-write-token/(?P<rev>[^/]+)")
def xet_write_token(hub, req, repo, rev):
    raise Refuse(403, X_Error_Message="This stand-in has no Xet storage")


@route("PUT", "/lfs/(?P<oid>[0-9a-f]{64})")
def lfs_put(hub, req, oid):
    if hashlib.sha256(req.body).hexdigest() != oid:
        raise Refuse(400)
    hub.blobs[oid] = req.body
    return {}


@route("POST", f"/api/datasets/{REPO}/commit/(?P<rev>[^/]+)")
def commit(hub, req, repo, rev):
    require_writer(req)
    head, files = hub.at(repo, rev)
    if rev not in hub.repos[repo].branches:
        raise Refuse(400, X_Error_Message="Commits go to a branch")
    files = dict(files)
    for line in req.body.splitlines():
        op = json.loads(line)
        kind, value = op["key"], op["value"]
        if kind == "header":
            if not head.startswith(value.get("parentCommit", "")):
                raise Refuse(412)
        elif kind == "file":
            files[value["path"]] = (base64.b64decode(value["content"]), False)
        elif kind == "lfsFile":
            if value["oid"] not in hub.blobs:
                raise Refuse(400)
            files[value["path"]] = (hub.blobs[value["oid"]], True)
        elif kind == "deletedFile":
            if files.pop(value["path"], None) is None:
                raise Refuse(404, "EntryNotFound")
        elif kind == "deletedFolder":
            files = {p: f for p, f in files.items() if not p.startswith(value["path"].rstrip("/") + "/")}
    sha = hub.append(repo, rev, files)
    return {"commitOid": sha, "commitUrl": f"{hub.url}/datasets/{repo}/commit/{sha}"}


@route("GET HEAD", f"/datasets/{REPO}/resolve/(?P<rev>[^/]+)/(?P<path>.+)")
def resolve(hub, req, repo, rev, path):
    sha, files = hub.at(repo, rev)
    if path not in files:
        raise Refuse(404, "EntryNotFound", X_Repo_Commit=sha)
    data, is_lfs = files[path]
    hub.fetched += [(repo, rev, path)] * (req.command == "GET")
    etag = hashlib.sha256(data).hexdigest() if is_lfs else git_oid(data)
    headers = {"X-Repo-Commit": sha, "ETag": f'"{etag}"', "Accept-Ranges": "bytes"}
    if m := re.fullmatch(r"bytes=(\d+)-(\d*)", req.headers.get("Range", "")):
        first, last = int(m[1]), min(int(m[2] or len(data)), len(data) - 1)
        return 206, data[first : last + 1], {**headers, "Content-Range": f"bytes {first}-{last}/{len(data)}"}
    return 200, data, headers


def model_info(hub, req, name):
    files = hub.models[name]
    sha = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
    known = {
        "sha": sha,
        "author": name.partition("/")[0],
        "downloads": len(name),
        "gated": "manual" if "gated" in name else False,
        "createdAt": "2024-02-29T01:02:03.000Z",
        "pipeline_tag": "text-generation",
        "siblings": [{"rfilename": path} for path in files],
        "cardData": {"license": "mit", "language": ["no", False]},
        "baseModels": {"relation": "finetune", "models": [{"_id": "1", "id": "a/base"}]},
        "safetensors": {"total": 124},
    }
    return {"_id": sha[:24], "id": name, **{key: known[key] for key in req.query.get("expand", known) if key in known}}


@route("GET", "/api/models")
def list_models(hub, req):
    names = [name for name in hub.models if name.startswith(req.query.get("author", [""])[0])]
    start = int(req.query.get("cursor", [0])[0])
    stop, headers = start + hub.page_size, {}
    if stop < len(names):
        headers["Link"] = f'<{hub.link_url}/api/models?{urlencode(req.query | {"cursor": [stop]}, True)}>; rel="next"'
    return 200, [model_info(hub, req, name) for name in names[start:stop]], headers


@route("GET", "/api/models/(?P<name>[^/]+/[^/]+)")
def get_model(hub, req, name):
    if name not in hub.models:
        raise Refuse(404, "RepoNotFound")
    return model_info(hub, req, name)


@route("GET", "/(?P<name>[^/]+/[^/]+)/resolve/(?P<rev>[^/]+)/(?P<path>.+)")
def model_file(hub, req, name, rev, path):
    sha = get_model(hub, req, name)["sha"]
    if "gated" in name:
        raise Refuse(403, "GatedRepo")
    if rev not in (sha, "main") or path not in hub.models[name]:
        raise Refuse(404, "EntryNotFound")
    hub.fetched.append((name, rev, path))
    return 200, hub.models[name][path], {"X-Repo-Commit": sha}
