"""The bundled sample: messages to a town's help desk. Its texts and their `topic` are model-written."""

from pathlib import Path

INITIAL = Path(__file__).with_name("data") / "initial.jsonl"  # 240 documents on 8 topics
STREAM = Path(__file__).with_name("data") / "stream.jsonl"  # 120 later ones; 40 are on a ninth topic
