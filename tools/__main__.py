"""Rebuilds all data files that ship with Shoal.

    pip install -e '.[tools]'
    python -m tools NLTK_DATA

NLTK_DATA contains NLTK's `corpora/wordnet` (WordNet 3.0) and `corpora/semcor`, unzipped.
MiniLM is downloaded.
"""

import argparse
from pathlib import Path

from tools.characters import compile_characters
from tools.lexicon import compile_lexicon
from tools.sources import LexiconSources
from tools.word_vectors import compile_word_vectors

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("nltk_data", type=Path)
nltk_directory = parser.parse_args().nltk_data
for corpus in ("wordnet", "semcor"):
    if not (nltk_directory / "corpora" / corpus).is_dir():
        parser.error(f"{nltk_directory} has no corpora/{corpus}: download it with NLTK and unzip it.")
compile_characters()
compile_lexicon(LexiconSources(nltk_directory))
compile_word_vectors()
