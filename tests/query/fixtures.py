"""A small store with three topics, driven through the command line."""

import json

from click.testing import CliRunner

from shoal.cli import main
from shoal.settings.store import StoreSettings

TEXTS = {
    "cars": [
        "My car has a flat tyre and the engine stalls",
        "The car engine overheats on the motorway",
        "New brakes and a new tyre for my car",
        "The garage replaced the engine of the car",
        "Worn brakes make the car squeal in traffic",
        "Driving my car to the garage in Zanzibar for brakes",
    ],
    "baking": [
        "Knead the dough and bake the bread in the oven",
        "Bread dough needs flour, yeast and a hot oven",
        "Sourdough bread wants strong flour and patience",
        "The oven burnt the crust of my bread",
        "Let the dough rise before you bake the bread",
        "Rye flour makes a dense bread dough",
    ],
    "astronomy": [
        "The telescope found a planet around a distant star",
        "A comet passed the planet, seen by telescope",
        "Astronomers point a telescope at the galaxy",
        "That star has a planet in a wide orbit",
        "The galaxy fills the telescope with star light",
        "A space telescope tracks the orbit of the comet",
    ],
}
RECORDS = [
    {"id": f"{topic}-{number}", "text": text, "label": topic}
    for topic, texts in TEXTS.items()
    for number, text in enumerate(texts)
]


def write_documents(directory, records=RECORDS):
    path = directory / "documents.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


class CliHarness:
    def __init__(self, directory):
        self.directory = directory
        self.settings = StoreSettings(str(directory / "shoal.db"))

    def run_command(self, *arguments, expected_exit_code=0, input=None):
        env = {"SHOAL_STORE": self.settings.store}
        result = CliRunner().invoke(main, arguments, input, env, catch_exceptions=False)
        assert result.exit_code == expected_exit_code, result.output
        return result

    def run_json(self, *arguments):
        return [json.loads(line) for line in self.run_command(*arguments, "--json").stdout.splitlines()]

    def assign_texts(self, texts_by_id, *flags):
        path = write_documents(
            self.directory, [{"id": document_id, "text": text} for document_id, text in texts_by_id.items()]
        )
        return [json.loads(line) for line in self.run_command("assign", path, *flags).stdout.splitlines()]

    def get_cluster_id(self, document_id):
        records = map(json.loads, self.run_command("export").stdout.splitlines())
        return next(record["cluster"] for record in records if record["id"] == document_id)
