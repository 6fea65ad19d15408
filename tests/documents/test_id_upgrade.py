import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from tests.bootstrap.fixtures import FIRST_TOPICS, make_documents

INPUT_PAGE = Path(__file__).parents[2] / "docs" / "input.md"


def extract_code_block(language):
    section = INPUT_PAGE.read_text().partition("#### Upgrading generated ids")[2]
    return textwrap.dedent(re.search(rf"```{language}\n(.*?) *```", section, re.DOTALL)[1])


def test_documented_id_conversion_keeps_documents_and_deletions(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run_shell(command):
        return subprocess.check_output(command, shell=True, cwd=tmp_path, env=environment, text=True)

    texts = [document.text for document in make_documents(*FIRST_TOPICS)]
    texts += [texts[0], "a forgotten secret"]
    old_ids = [f"tickets.csv:{line}:0123abcd" for line in range(2, len(texts) + 2)]
    records = (json.dumps({"id": id, "text": text}) for id, text in zip(old_ids, texts, strict=True))
    (tmp_path / "released.jsonl").write_text("\n".join(records))
    (tmp_path / "tickets.csv").write_text("\n".join(["text", *texts]))
    (tmp_path / "convert_ids.py").write_text(extract_code_block("python"))
    run_shell(f"shoal bootstrap released.jsonl && shoal forget {old_ids[-1]}")

    run_shell(extract_code_block("sh"))
    (tmp_path / "tickets.csv").write_text("\n".join(["text", "a new row", *texts]))
    run_shell("shoal bootstrap --force tickets.csv")

    exported_texts = [json.loads(line)["text"] for line in run_shell("shoal export").splitlines()]
    assert sorted(exported_texts) == sorted(["a new row", *texts[:-1]])
