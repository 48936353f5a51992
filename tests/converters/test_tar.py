"""JSON Lines, JSON and text inside tar archives."""

import gzip
import io
import json
import tarfile

import pytest
import zstandard

import tokenbale
from support.corpora import read_rows, read_table
from tokenbale import DataError


def write_tar(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def lines(*texts):
    return "\n".join(json.dumps({"text": text}) for text in texts).encode()


@pytest.mark.parametrize(
    ("name", "mode"), [("a.tar", "w"), ("a.tar.gz", "w:gz"), ("a.tgz", "w:gz"), ("a.tar.xz", "w:xz")]
)
def test_members_of_json_lines_are_read_in_order(name, mode, tmp_path):
    members = {
        "./z.jsonl": b"\xef\xbb\xbf" + lines("a", "b"),
        "./._z.jsonl": b"\0\5\x16",
        "README.md": b"no data",
        "deep/y.jsonl.zst": zstandard.compress(lines("c")),
        "empty.jsonl": b"",
        "x.json.gz": gzip.compress(lines("d", "e") + b"\n"),
        "w.json": json.dumps([{"text": "f"}, {"text": "g"}], indent=1).encode(),
    }
    assert read_rows(write_tar(tmp_path / name, members, mode), column="text") == list("abcdefg")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_webdataset_sample_is_one_row(tmp_path):
    members = {
        "0.jpg": b"\xff\xd8",
        "0.json": b'{\n "url": "u0"\n}',
        "0.txt": b'a "b"\r\nc',
        "1.txt": b"second",
        "1.jpg": b"\xff\xd8",
        "1.meta.json": b'{"url": "u1"}',
        "2.txt": b"alone",
    }
    source = write_tar(tmp_path / "shard-000.tar", members)
    assert read_table(source).to_pylist() == [
        {"id": "0.txt", "text": 'a "b"\nc', "json": {"url": "u0"}},
        {"id": "1.txt", "text": "second", "json": {"url": "u1"}},
        {"id": "2.txt", "text": "alone", "json": None},
    ]
    assert "left out: .jpg" in " ".join(tokenbale.inspect(source).notes)


def test_dclms_rows_of_ids_are_read_beside_its_manifest(tmp_path):
    rows = [[number, 2, 3] for number in range(6)]
    (folder := tmp_path / "in").mkdir()
    for shard in range(2):
        members = {
            f"{n:08x}.json.gz": gzip.compress(json.dumps(rows[n]).encode()) for n in range(3 * shard, 3 * shard + 3)
        }
        write_tar(folder / f"shard_{shard:08d}.tar", members)
    (folder / "manifest.jsonl").write_text('{"shard": "shard_00000000", "num_sequences": 3}\n')
    tokenbale.convert(folder, tmp_path / "out")
    assert read_rows(tmp_path / "out") == rows


@pytest.mark.parametrize("damage", ["cut in a member", "cut between members", "cut in a header", "bad header"])
def test_verify_finds_damage_that_tarfile_passes_over(damage, tmp_path):
    path = write_tar(tmp_path / "a.tar", {"0.txt": b"one", "1.txt": b"two" * 100})
    data = path.read_bytes()
    damaged = {
        "cut in a member": data[:1600],
        "cut between members": data[:1024],
        "cut in a header": data[:1100],
        "bad header": data[:1024] + b"x" + data[1025:],
    }
    assert tokenbale.verify(path).ok
    path.write_bytes(damaged[damage])
    assert not tokenbale.verify(path).ok


def test_a_broken_record_is_named_by_its_member_and_line(bpe, tmp_path):
    source = write_tar(tmp_path / "a.tar", {"a.jsonl": lines("a", "b"), "b.jsonl": lines("c") + b'\n{"text": 5}\n{"'})
    with pytest.raises(DataError, match=r"a\.tar, member b\.jsonl, line 3: it is not valid JSON"):
        tokenbale.convert(source, tmp_path / "out")
    report = tokenbale.convert(source, tmp_path / "out", tokenizer=bpe, on_error="skip")
    assert (report.rows, sorted(skip["where"][-6:] for skip in report.skipped)) == (3, ["line 2", "line 3"])


def test_a_kind_of_member_that_no_note_named_is_not_left_out_in_silence(tmp_path):
    (tmp_path / "in").mkdir()
    write_tar(tmp_path / "in" / "0.tar", {"a.txt": b"one"})
    write_tar(tmp_path / "in" / "1.tar", {"b.parquet": b"PAR1"})
    with pytest.raises(DataError, match=r"1\.tar, member b\.parquet"):
        tokenbale.convert(tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize("name", ["data/test.jsonl", "val/0.txt"])
def test_a_held_out_member_does_not_land_in_train(name, tmp_path):
    source = write_tar(tmp_path / "all.tar", {"train.jsonl": lines("a"), name: lines("b")})
    with pytest.raises(DataError, match="the archive is read as train"):
        tokenbale.convert(source, tmp_path / "out")
    assert tokenbale.convert(source, tmp_path / "out", split_files=["train=all.tar"]).rows == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shard.tar", "shard.tar.gz"])
def test_samples_from_the_real_webdataset_writer_are_read(name, tmp_path):
    webdataset = pytest.importorskip("webdataset")
    rows = [{"id": f"{n:04}.txt", "text": f"caf\u00e9\n{n}", "json": {"number": n}} for n in range(20)]
    with open(tmp_path / name, "wb") as file, webdataset.TarWriter(file, compress=name.endswith("gz")) as writer:
        for row in rows:
            writer.write({"__key__": row["id"][:4], "txt": row["text"], "json": row["json"]})
    assert read_table(tmp_path / name).to_pylist() == rows
    assert tokenbale.verify(tmp_path / name).ok


def test_an_archive_with_nothing_to_read_names_what_it_holds(tmp_path):
    archive = write_tar(tmp_path / "a.tar", {"ids/0.npy": b"\x93NUMPY", "ids/1.npy": b"\x93NUMPY"})
    with pytest.raises(DataError, match=r"a\.tar: it holds files such as ids/0\.npy, and no JSON Lines.*Extract it"):
        tokenbale.convert(archive, tmp_path / "out")


def test_members_that_are_no_data_are_counted_in_the_report(tmp_path):
    members = {
        ".data/a.jsonl": lines("hidden"),
        ".data/b.jsonl": lines("hidden"),
        "../up/.data/../a.jsonl": lines("a"),
        "dataset_info.json": b'{"text": "about this set"}',
        "stats.json": b'{"n": 1}',
        "counts.json": b'{"n": 1}',
        "b.jsonl": lines("b"),
    }
    source = write_tar(tmp_path / "a.tar", members)
    with tarfile.open(source, "a") as archive:
        for name, kind in (("hard.jsonl", tarfile.LNKTYPE), ("soft.jsonl", tarfile.SYMTYPE)):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, "b.jsonl"
            archive.addfile(link)
    report = tokenbale.convert(source, tmp_path / "out")
    assert read_table(tmp_path / "out").to_pylist() == [{"text": "a"}, {"text": "b"}]
    assert "broken" not in " ".join(report.notes)
    assert {skip["where"].partition("a.tar, member ")[2]: skip["problem"] for skip in report.skipped} == {
        ".data/a.jsonl, and 1 other member": "it is hidden",
        "dataset_info.json, and 2 other members": "it describes the dataset",
        "hard.jsonl, and 1 other member": "it is a link, and links in an archive are not followed",
    }
    assert tokenbale.verify(source).ok


def test_an_archive_of_hidden_members_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"such as \.data/a\.jsonl, and no JSON Lines.*hidden files"):
        tokenbale.convert(write_tar(tmp_path / "a.tar", {".data/a.jsonl": lines("a")}), tmp_path / "out")


def write_samples(path, names):
    """Each text is its member's name, and each record holds its name."""
    return write_tar(path, {name: (f'{{"of": "{name}"}}' if "json" in name else name).encode() for name in names})


@pytest.mark.parametrize("names", ["0.txt 1.txt 0.json 1.json", "0.json 1.txt 0.txt", "0.en.txt 0.json 1.txt 0.fr.txt"])
@pytest.mark.parametrize("on_error", [{}, {"on_error": "skip"}])
def test_a_sample_whose_members_are_apart_stops_the_run(names, on_error, tmp_path):
    with pytest.raises(DataError, match=r"are one sample, but they are not next to each other.*--sort=name"):
        tokenbale.convert(write_samples(tmp_path / "a.tar", names.split()), tmp_path / "out", **on_error)


@pytest.mark.parametrize("names", ["0.en.txt 0.fr.txt 0.json", "0.json 0.en.txt 0.fr.txt", "0.en.txt 0.json 0.fr.txt"])
def test_each_text_of_a_sample_gets_its_record(names, tmp_path):
    assert read_table(write_samples(tmp_path / "a.tar", names.split())).to_pylist() == [
        {"id": name, "text": name, "json": {"of": "0.json"}} for name in ("0.en.txt", "0.fr.txt")
    ]


def test_samples_with_a_dot_in_their_names_stay_apart(tmp_path):
    names = ["2101.x.txt", *(f"2101.{n}.{extension}" for n in range(300) for extension in ("json", "txt"))]
    records = read_table(write_samples(tmp_path / "a.tar", names))["json"].to_pylist()
    assert records == [None, *({"of": f"2101.{n}.json"} for n in range(300))]


def test_a_second_record_of_a_sample_is_no_row(tmp_path):
    source = write_samples(tmp_path / "a.tar", ["0.json", "0.meta.json", "0.txt"])
    with pytest.raises(DataError, match=r"member 0\.meta\.json: it has no text"):
        tokenbale.convert(source, tmp_path / "out")
    assert tokenbale.convert(source, tmp_path / "out", on_error="skip").rows == 1


@pytest.mark.parametrize("keys", ["a a a b", "2301.001 2301.002 2301.001", "a b a"])
def test_samples_with_the_same_key_each_keep_their_own_record(keys, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for number, key in enumerate(keys.split()):
            for name, data in ((f"{key}.json", b'{"n": %d}' % number), (f"{key}.txt", b"%d" % number)):
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    rows = read_table(tmp_path / "a.tar").to_pylist()
    assert [(row["text"], row["json"]["n"]) for row in rows] == [(str(n), n) for n in range(len(keys.split()))]
