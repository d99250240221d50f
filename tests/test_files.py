"""Files as people save them give the same questions as clean ones."""

import csv
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thinkdial import InputError
from thinkdial.files import tables
from thinkdial.files.questions import read_questions

QUESTIONS = ["What is 2, doubled?", "Why; é?"]
SPELLINGS = {
    "clean.csv": 'question\n"What is 2, doubled?"\nWhy; é?\n',
    "unquoted.csv": "Question\nWhat is 2, doubled?\nWhy; é?",
    "excel.CSV": '\ufeffsep=;\r\nN; QUESTION ;\r\n1;What is 2, doubled?;\r\n;;\r\n2;"Why; é?";\r\n',
    "titled.csv": 'Question,\n\nlevel,prompt\n1,"What is 2, doubled?"\n\n2,Why; é?\n',
    "tabs.tsv": "problem\tlevel\nWhat is 2, doubled?\t1\nWhy; é?\t2\n",
    "lines.txt": "What is 2, doubled?\r\n\r\n  Why; é?  \r\n",
    "excel.txt": 'Quiz 1\t\nQuestion\tAnswer\n"What is 2, doubled?"\t4\nWhy; é?\tNo\n',
    "headed.txt": "Questions\nWhat is 2, doubled?\nWhy; é?\n",
    "objects.txt": '{"question": "What is 2, doubled?"}\n{"question": "Why; é?"}',
    "joined.csv": 'question,n\n"What is 2, doubled?",1\nquestion,n\nWhy; é?,1\n',
    "lines.jsonl": '{"Problem": "What is 2, doubled?"}\n\n{"question": "Why; é?", "id": null}\n',
    "lines.json": '{"question": "What is 2, doubled?"}\n{"question": "Why; é?"}',
    "array.jsonl": json.dumps([{"prompt": q} for q in QUESTIONS], indent=2),
    "strings.json": json.dumps(QUESTIONS),
    "listed.json": json.dumps({"questions": QUESTIONS}),
    "wrapped.json": json.dumps({"version": 2, "data": [{"question": q} for q in QUESTIONS]}),
    "pandas.json": json.dumps({"question": dict(enumerate(QUESTIONS))}),
    "columns.json": json.dumps({"question": QUESTIONS, "level": [1, 2]}),
}


def read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_questions(path, **options)


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_rows(tmp_path, name):
    rows = read(tmp_path, name, SPELLINGS[name])
    assert [(row.id, row.question) for row in rows] == list(enumerate(QUESTIONS, 1))


def test_lines_that_only_mention_a_columns_name_are_questions(tmp_path):
    lines = ["Input, output: why?", "Question, then, why the sky is blue", "Text"]
    assert [row.question for row in read(tmp_path, "a.txt", "\n".join(lines))] == lines


def test_parquet_with_ids_and_chat_messages(tmp_path):
    chats = [[{"role": "user", "content": question}] for question in QUESTIONS]
    table = pyarrow.table({"ID": [0, 7], "messages": chats, "picture": [b"x", b"y"]})
    pyarrow.parquet.write_table(table, tmp_path / "chats.parquet")
    rows = read_questions(tmp_path / "chats.parquet")
    assert [(row.id, row.question) for row in rows] == [(0, chats[0]), (7, chats[1])]


@given(
    st.lists(st.text('ab,;|\t"\n é', min_size=1).filter(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, questions, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("id", "question"), *enumerate(questions)])
    rows = read(tmp_path, "any.csv", text.getvalue())
    assert [row.question for row in rows] == [question.strip() for question in questions]


def test_bad_rows_keep_their_numbers(tmp_path):
    rows = read(tmp_path, "a.jsonl", '{"question": "A"}\n\n{"quest\n{"id": "x"}\n{"question": "D"}')
    assert [row.id for row in rows if not row.fault] == [1, 4]
    assert [(row.number, str(row.fault)[:9]) for row in rows if row.fault] == [
        (2, "line 3 is"),
        (3, "it has no"),
    ]
    (row,) = read(tmp_path, "a.csv", "id,question\n1,One, two\n2,Two\n")[:1]
    assert "more cells" in str(row.fault)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "title;body\nx;y\n", "'title', 'body'"),
        ("a.jsonl", '{"title": "x"}', "columns are 'title'"),
        ("a.jsonl", '{"instruction": "x", "input": "y"}', "instruction and input"),
        ("a.csv", "question,Question\nx,y\n", "two columns"),
        ("a.csv", 'id,question\n1,"open\n2,next\n', "line 2 opens a quote"),
        ("a.csv", "question\né".encode("cp1252"), "UTF-8"),
        ("a.txt", "Why?".encode("utf-16-le"), "UTF-8"),
        ("a.json", '[{"question": "x"},', "not valid JSON"),
        ("a.txt", "\n\n", "no questions"),
        ("a.parquet", "text", "Parquet"),
        ("a.xlsx", "PK", "should end in"),
    ],
)
def test_an_unusable_file_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_a_named_column_wins(tmp_path):
    assert read(tmp_path, "a.csv", "question,My Body\nx,y\n", column="my body")[0].question == "y"


def test_a_file_past_the_limits_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MOST_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        read(tmp_path, "a.txt", "a\nb\nc\n")
    monkeypatch.setattr(tables, "MOST_BYTES", 3)
    with pytest.raises(InputError, match="MB"):
        read(tmp_path, "a.txt", "abcd")
