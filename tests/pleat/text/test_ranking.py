import math
import random
from collections import Counter

import pytest

from pleat.text.ranking import Index, rank, stems, terms

OTHERS = ["Nothing to see.", "今天天气很好", "Сегодня тепло", "อากาศดีมาก", "return total", ""]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("Where was I running?", "She runs daily"),
        ("cafe", "Un CAFÉ, s’il vous plaît"),
        ("cafe\u0301", "café"),
        ("我的猫叫什么", "我养了一只猫，名字是小白"),
        ("ORD-1042", "订单ORD-1042已发货"),
        ("１０４２", "order 1042"),
        ("東京のホテル", "ホテルを予約しました"),
        ("고양이는", "고양이를 키워요"),
        ("แมวชื่ออะไร", "ฉันมีแมวสองตัว"),
        ("какие книги", "Я увлекаюсь книгами"),
        ("किताबें", "मेरी किताब"),
        ("parse the date", "parseHTTPDate(header)"),
        ("maxRetries", "MAX_RETRIES = 3"),
        ("小白", r'{"name": "\u5c0f\u767d"}'),
        ("ferry", r'{"text": "Trains\nferries"}'),
        ("reports", r'{"path": "C:\\reports"}'),
        ("کتاب", "كتاب"),
        ("theme.ts", "src/tui/theme.ts"),
    ],
)
def test_a_query_finds_its_text_in_any_script(query, text):
    assert rank(query, [*OTHERS, text]) == [len(OTHERS)]


@pytest.mark.parametrize("query", ["", "?!", "what is the", "zebra", "\ud800"])
def test_nothing_is_found_when_nothing_matches(query):
    assert rank(query, ["What is the time?", "?!", ""]) == rank(query, []) == []


def test_a_rare_word_counts_for_more_and_ties_keep_their_order():
    assert rank("red bicycle", ["red car", "red hat", "old bicycle", "blue sky"]) == [2, 0, 1]


def test_a_hash_is_one_term():
    assert stems("commit a3f9c2e1") == ["commit", "a3f9c2e1"]
    assert len(terms("x" * 1_000_000)) == 1


def textbook_scores(documents, query):
    mean = max(sum(map(len, documents)) / len(documents), 1)
    holders = Counter(term for document in documents for term in set(document))

    def gain(term, document):
        count, others = document.count(term), len(documents) - holders[term]
        rarity = math.log(1 + (others + 0.5) / (holders[term] + 0.5))
        return rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * min(len(document) / mean, 3)))

    return [sum(weight * gain(t, each) for t, weight in query.items()) for each in documents]


@pytest.mark.parametrize("seed", range(10))
def test_an_index_that_grows_and_is_truncated_scores_as_the_textbook_does(seed):
    chance = random.Random(seed)
    vocabulary = [0, 2**32 - 1, *(chance.getrandbits(32) for _ in range(20))]
    index, documents = Index(), []
    for _ in range(30):
        if chance.random() < 0.2:
            del documents[chance.randint(0, len(documents)) :]
            index.truncate(len(documents))
        for _ in range(chance.randint(1, 6)):
            documents.append(chance.choices(vocabulary, k=chance.randrange(12)))
            assert index.add(documents[-1]) == len(documents) - 1
        query = {term: chance.random() for term in chance.sample(vocabulary, 4)}
        assert list(index.scores(query)) == pytest.approx(textbook_scores(documents, query))
