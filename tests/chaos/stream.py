"""Seeded synthetic documents, with new topics, duplicates, updates, deletions and poison records."""

import json
import random
import threading
import time

from kafka import KafkaProducer

from tools.installation import Installation

POISON_VALUES = [
    b"\xff\xfe not UTF-8",
    b'{"text": "cut sho',
    b'{"body": "renamed"}',
    b"[1, 2]",
    b'{"text": 7}',
    b"",
]
INITIAL_TOPIC_COUNT = 8
DOCUMENTS_PER_NEW_TOPIC = 2000
BATCHES_PER_SECOND = 20


class DocumentStream:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.common_words = self._generate_words(200)
        self.topics = [self._generate_words(25) for _ in range(INITIAL_TOPIC_COUNT)]
        self.text_by_id = {}
        self.message_count = 0

    def generate_corpus(self, document_count):
        return [{"id": f"first-{number}", "text": self._generate_text()} for number in range(document_count)]

    def generate_message(self):
        """Return the next (key, value). The key is the document id; a value of None deletes the document."""
        self.message_count += 1
        if self.message_count % DOCUMENTS_PER_NEW_TOPIC == 0:
            self.topics.append(self._generate_words(25))
        id = f"d-{self.message_count}"
        text = self._generate_text()
        roll = self.rng.random()
        if roll < 0.05:  # reuse a recent id: 1% deletions, 2% updates and 2% duplicates
            id = f"d-{self.rng.randint(max(1, self.message_count - 3000), self.message_count)}"
            if roll < 0.01:
                text = None
            elif roll >= 0.03:
                text = self.text_by_id.get(id, text)
        elif roll < 0.052:  # a text with no words
            return f"blank-{self.message_count}".encode(), b'{"text": "..."}'
        self.text_by_id[id] = text
        return id.encode(), text and json.dumps({"text": text}).encode()

    def generate_poison_messages(self):
        return [
            (f"poison-{self.message_count}-{index}".encode(), value)
            for index, value in enumerate(POISON_VALUES)
        ]

    def _generate_text(self):
        topic = self.rng.choice(self.topics)
        if self.rng.random() < 0.1:  # mix two topics, so that a model change can reassign it
            topic = topic + self.rng.choice(self.topics)
        return " ".join(self.rng.sample(topic, 8) + self.rng.sample(self.common_words, 3))

    def _generate_words(self, count):
        syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aiou"]
        return ["".join(self.rng.choices(syllables, k=3)) + "k" for _ in range(count)]


class RateLimitedProducer(threading.Thread):
    """Produces the messages in `pending` at a constant rate, so that faults occur during batches."""

    def __init__(self, installation: Installation, messages_per_second):
        super().__init__(daemon=True)
        self.installation = installation
        self.batch_size = max(1, messages_per_second // BATCHES_PER_SECOND)
        self.pending = []
        self.is_closed = False
        self.acknowledged_count = 0

    def run(self):
        futures = []
        with KafkaProducer(
            bootstrap_servers=self.installation.kafka.address, reconnect_backoff_max_ms=500
        ) as producer:
            while self.pending or not self.is_closed:
                messages = self.pending[: self.batch_size]
                del self.pending[: len(messages)]
                futures += [producer.send(self.installation.topic, value, key) for key, value in messages]
                time.sleep(1 / BATCHES_PER_SECOND)
        self.acknowledged_count = sum(future.succeeded() for future in futures)

    def close(self):
        self.is_closed = True
        self.join()
