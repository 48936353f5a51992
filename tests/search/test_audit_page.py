import html
import json
import re
import shutil
import subprocess

import pytest

import tokenbale
from support.corpora import write_parquet
from support.searching import write_texts
from support.tokenizers import sample_texts

MARKUP = '\n</pre><script>document.title = "ran"</script><img src="x.png"> &amp; <b>bold</b> ' + "long" * 25

# Opens the page in frames as wide as a phone and a desktop, and writes what it sees into its own title.
FRAMES = """<!doctype html><meta charset="utf-8">
<iframe width="360" height="700" srcdoc="PAGE"></iframe><iframe width="1280" height="700" srcdoc="PAGE"></iframe>
<script>onload = () => document.title = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    smallest_font: Math.min(...all("body *").map(item => parseFloat(getComputedStyle(item).fontSize))),
    foreign: all("script, img, b, link, iframe").length,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    texts: all("pre").map(item => item.textContent),
    tops: [".verdict", "figure", "pre"].map(selector => all(selector)[0].getBoundingClientRect().top),
    widest_bars: all("figure").map(plot => Math.max(...[...plot.querySelectorAll(".bar")].map(bar => bar.offsetWidth))),
  };
}))</script>"""


@pytest.fixture
def page(tmp_path, bpe):
    texts = [*sample_texts(20), MARKUP, MARKUP]
    source = write_texts(tmp_path / "<b>web.jsonl", texts, source=["<img src=x.png>" + "w" * 90, "b"] * 11)
    tokenbale.audit(source, tokenizer=bpe, html=tmp_path / "audit.html")
    return (tmp_path / "audit.html").read_text(encoding="utf-8")


def test_the_page_holds_the_corpus_only_as_escaped_text(page):
    assert html.escape(MARKUP) in page
    assert not {"script", "img", "b", "link"}.intersection(re.findall(r"<(\w+)", page))
    assert "http" not in page.replace("http-equiv", "")


def test_a_corpus_with_nothing_in_it_gets_a_page(tmp_path):
    report = tokenbale.audit(write_parquet(tmp_path / "ids", []), html=tmp_path / "new" / "audit.html")
    assert (report.documents, report.findings) == (0, [])
    assert "Found nothing" in (tmp_path / "new" / "audit.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_page_reads_well_in_a_browser_on_a_phone_and_a_desktop(page, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    (tmp_path / "frames.html").write_text(FRAMES.replace("PAGE", html.escape(page)), encoding="utf-8")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
    command = [browser, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}", *offline, "--dump-dom"]
    shown = subprocess.run(
        [*command, (tmp_path / "frames.html").as_uri()], capture_output=True, timeout=120, check=True
    )
    phone, desktop = json.loads(html.unescape(re.findall(r"<title>(\[.*?)</title>", shown.stdout.decode())[0]))
    for seen in (phone, desktop):
        assert (seen["overflow"], seen["foreign"], seen["fetched"]) == (0, 0, 0)
        assert seen["smallest_font"] >= 13
        assert MARKUP in seen["texts"]
        assert seen["tops"] == sorted(seen["tops"])
        assert len(seen["widest_bars"]) == 4
        assert min(seen["widest_bars"]) >= 80
