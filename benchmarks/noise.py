"""Wraps the texts of a labelled corpus in e-mail noise that is drawn independently of their labels.

    python -m benchmarks.noise CORPUS.jsonl.xz NOISY.jsonl.xz

The quoted messages are other texts of the corpus, so they are about the wrong topic.
The noise is model-written.
"""

import argparse
import json
import lzma
import random
import textwrap
from collections.abc import Sequence
from pathlib import Path

FIRST_NAMES = ["Ada", "Bruno", "Chen", "Dilara", "Emeka", "Freya", "Gopal", "Hana", "Ivan", "Mark", "Rose"]
SURNAMES = ["Baker", "Costa", "Dubois", "Eriksen", "Fischer", "Green", "Haddad", "Ito", "Jones", "Kowalski"]
JOBS = ["Sales Manager", "Head of Purchasing", "Senior Engineer", "Finance Director", "Office Coordinator"]
FIRMS = ["Harbour Freight Lines", "Oakfield Dental", "Bluebird Software", "Granite Insurance", "Fern Foods"]
GREETINGS = ["Hi,", "Hello team,", "Dear Sir or Madam,", "Good morning,", "Hi {first},", "Dear support team,"]
OPENERS = ["I hope this finds you well.", "Sorry to bother you again.", "Hope you are having a good week."]
REFERENCES = ["Order #{number}", "Ref: TKT-{number}", "My customer number is {number}.", "[Case {number}]"]
SIGNATURES = [
    "Kind regards,\n{first} {last}\n{job}, {firm}\nTel: +44 20 7946 {short}",
    "Thanks, {first}",
    "-- \n{first} {last} | {job}\n{firm} | https://www.example.com/{last}",
    "Sent from my iPhone",
    "Cheers\n{first}",
    "{first} {last}\n{job}\n{firm}\n{first}.{last}@example.com",
    "Get Outlook for Android",
]
FOOTERS = [
    "This message is confidential and intended solely for the addressee. If it reached you by mistake, "
    "notify the sender and delete it.",
    "Think of the forests before you print this. Every sheet of paper counts.",
    "{firm} is registered in England and Wales. Our offices are closed on public holidays.",
    "Scanned for viruses by the mail gateway and found clean.",
    "Join us at the spring trade fair in hall nine! Follow us for news and special offers.",
]
QUOTES = [
    "On Mon, 4 Jan 2027 at 09:{minute}, {first} {last} <{first}@example.com> wrote:\n> {quote}",
    "-----Original Message-----\nFrom: {first} {last}\nSent: Monday, January 4, 2027\nTo: Support\n\n{quote}",
    "> {quote}\n> \n> Regards,\n> {first}",
]
HTML_TEMPLATE = (
    '<html><head><style>p {{margin: 0; color: #333}}</style></head><body class="mail">{}</body></html>'
)


def wrap_in_noise(texts: Sequence[str], seed: int = 0) -> list[str]:
    """Return `texts` with random greetings, signatures, footers, quotes and HTML, determined by `seed`."""
    rng = random.Random(seed)
    return [_wrap_text(text, rng.choice(texts), rng) for text in texts]


def _wrap_text(text: str, quote: str, rng: random.Random) -> str:
    def maybe_fill_template(probability: float, templates: list[str]) -> str:
        if rng.random() > probability:
            return ""
        return rng.choice(templates).format(
            first=rng.choice(FIRST_NAMES),
            last=rng.choice(SURNAMES),
            job=rng.choice(JOBS),
            firm=rng.choice(FIRMS),
            number=rng.randrange(10**5, 10**9),
            short=rng.randrange(1000, 10_000),
            minute=rng.randrange(10, 60),
            quote=" ".join(quote.split()),
        )

    paragraphs = [
        maybe_fill_template(0.7, GREETINGS),
        f"{maybe_fill_template(0.3, OPENERS)} {text}".strip(),
        maybe_fill_template(0.4, REFERENCES),
        maybe_fill_template(0.8, SIGNATURES),
        textwrap.fill(maybe_fill_template(0.6, FOOTERS), rng.choice([72, 78, 1000])),
        maybe_fill_template(0.4, QUOTES),
    ]
    paragraphs = [paragraph for paragraph in paragraphs if paragraph]
    if rng.random() < 0.2:
        return HTML_TEMPLATE.format(
            "".join("<p>{}&nbsp;</p>".format(paragraph.replace("\n", "<br>")) for paragraph in paragraphs)
        )
    return "\n\n".join(paragraphs)


def main() -> None:
    """Write a copy of a corpus with noise around every text."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("input_path", type=Path)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with lzma.open(options.input_path, "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    with lzma.open(options.output_path, "wt", encoding="utf-8", preset=1) as output:
        for row, text in zip(rows, wrap_in_noise([row["text"] for row in rows], options.seed), strict=True):
            print(json.dumps(row | {"text": text}), file=output)


if __name__ == "__main__":
    main()
