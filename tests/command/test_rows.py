"""Rows in each form and each kind of file become the same tokens, or get a clear refusal."""

import csv
import gzip
import io
import json

from chats import ChatTest, shown, turns
from folders import END, END_OF_TEXT, START
from support import MIB, NOWHERE, linear, measures_memory, sequential

SHAREGPT = {"keys": ("from", "value"), "roles": ("human", "gpt")}
CALL = {"type": "function", "function": {"name": "f", "arguments": {"n": 1, "x": 2.0, "z": None}}}
AWKWARD = [' "a", b;\tc', "NaN", "007\n\nit's \\ é\xa0\U0001f600 ", "", "[1, 2]", '[{"a": 1}]']


def table(rows, spell=json.dumps, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    for row in rows:
        writer.writerow({k: spell(v) if isinstance(v, list) else v for k, v in row.items()})
    return text.getvalue()


class Forms(ChatTest):
    def assert_shown(self, cases, *settings):
        self.write_rows(row for row, _ in cases)
        self.assertEqual(self.rows(*settings), [text for _, text in cases])

    def test_each_goes_through_the_template(self):
        one, two, parts = shown("a", "b"), shown(*"abcd"), [{"type": "text", "text": "a"}]
        unweighted = turns(*"abcd")
        unweighted[1]["weight"] = 0
        self.assert_shown(
            [
                ({"messages": turns(*"abcd")}, two),
                ({"messages": turns(*"abc"), "prompt": "a", "text": "t"}, shown(*"abc")),
                ({"messages": json.dumps(turns("a", "b")), "label": None, "chosen": None}, one),
                ({"messages": [m | {"tool_calls": None} for m in turns(parts, "b")]}, one),
                ({"messages": unweighted}, shown(*"abcd", untrained=2)),
                ({"conversations": turns(*"abcd", **SHAREGPT), "messages": None}, two),
                ({"conversations": turns("a", "b", roles=("User", "model"))}, one),
                (
                    {"conversations": turns(*"ab", **SHAREGPT), "system": "s"},
                    shown(*"ab", system="s"),
                ),
                ({"prompt": "a", "completion": "b", "text": None, "input": 5}, one),
                (
                    {"prompt": turns(*"abc"), "completion": turns(*"cd")[1:]},
                    shown(*"abcd", untrained=2),
                ),
                ({"prompt": turns("a"), "completion": "b"}, one),
                ({"instruction": "a", "input": "", "output": "b", "text": "t", "prompt": "p"}, one),
                ({"instruction": "a", "input": float("nan"), "output": "b"}, one),
                ({"instruction": "a", "input": "i", "output": "b"}, shown(r"a\n\ni", "b")),
                (
                    {"instruction": "c", "output": "d", "history": [["a", "b"]], "system": "s"},
                    shown(*"abcd", system="s"),
                ),
                ({"text": "a b", "messages": None}, f"a⟦ b{END_OF_TEXT}⟧"),
            ]
        )

    def test_an_answer_of_calls_that_the_template_leaves_out_is_refused(self):
        self.write(
            "m/chat_template.jinja", "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
        )
        for call in ({"function": {"name": "look_up"}}, {"name": "look_up"}):
            answer = {"role": "assistant", "content": "", "tool_calls": [call]}
            self.write_rows([{"messages": [*turns("a"), answer]}])
            self.refuses('only "tool_calls"')

    def test_tools_and_arguments_reach_the_template_as_written(self):
        call = [*turns("a"), {"role": "assistant", "content": None, "tool_calls": [CALL]}]
        shared = [("human", "a"), ("function_call", json.dumps(CALL["function"]))]
        expected = '[{"name": "f"}]' + shown("a", json.dumps([CALL]))
        self.assert_shown(
            [
                ({"messages": call, "tools": [{"name": "f"}]}, expected),
                (
                    {
                        "conversations": [{"from": k, "value": v} for k, v in shared],
                        "tools": '[{"name": "f"}]',
                    },
                    expected,
                ),
                (
                    {"messages": turns(*"ab"), "chat_template_kwargs": {"mood": 7}},
                    "7" + shown(*"ab"),
                ),
            ]
        )

    def test_a_rendered_prompt_is_wrapped_only_on_demand(self):
        prompt = f"{START}user\na{END}\n{START}assistant\n"
        row = {"prompt": prompt, "completion": f"b{END}"}
        self.assert_shown([(row, shown("a", "b")[:-2].replace("⟧", f"{END_OF_TEXT}⟧"))])
        self.assertEqual(self.rows("data.chat=true")[0].count(START), 4)

    def test_without_a_template(self):
        layout = r"s\n\n### Instruction:\na\n\n### Response:\n"
        cases = [
            ({"prompt": "a", "completion": " b"}, f"a⟦ b{END_OF_TEXT}⟧"),
            ({"instruction": "a", "output": "b", "system": "s"}, f"{layout}⟦b{END_OF_TEXT}⟧"),
            ({"messages": turns("a", "b"), "text": "a b"}, f"a⟦ b{END_OF_TEXT}⟧"),
        ]
        self.assert_shown(cases, "data.chat=false")
        (self.folder / "m/chat_template.jinja").unlink()
        self.assert_shown(cases)
        self.refuses("data.chat is true, but the model has no chat template", "data.chat=true")
        self.write_rows([{"messages": turns("a", "b")}])
        self.refuses("line 1: the row has messages, but the model has no chat template")
        self.refuses("but data.chat is false", "data.chat=false")

    def test_a_faulty_template_harms_only_rows_that_need_it(self):
        self.write("m/chat_template.jinja", "{% include 'x' %}")
        self.write_rows([{"text": "a b"}])
        self.train()
        self.write_rows([{"prompt": "a", "completion": "b"}])
        self.refuses("set data.chat to false")
        self.train("data.chat=false")

    def test_a_bad_row_is_named_wherever_it_is(self):
        good = {"messages": turns("a", "b")}
        for row, says in (
            (good | {"chosen": "x", "rejected": []}, 'has "chosen" and "rejected"'),
            ({"text": "a b", "label": 0}, 'has a "label"'),
            ({"question": "a", "output": None}, 'it has "question", "output" with no value'),
            (good | {"instruction": "a", "output": "b"}, "fits two forms, messages and Alpaca"),
            (
                {"messages": turns("a", "b", roles=("user", "cat"))},
                'message 2 of "messages": the role "cat"',
            ),
            ({"messages": turns("a", None)}, 'it needs a "content"'),
            ({"messages": turns("a", [{"type": "image"}])}, "a part of the content is not text"),
            ({"messages": turns("a")}, "no turn of the assistant"),
            ({"messages": []}, "no turn of the assistant"),
            ({"messages": ["a"]}, "it must be an object"),
            ({"messages": "a"}, '"messages": its text is not valid JSON'),
            ({"messages": turns("no", "b")}, "Not that"),
            ({"instruction": "a", "output": 4}, '"output" must be a string, not a number'),
            ({"instruction": "a", "output": "b", "history": ["c"]}, "a list of pairs"),
            ({"messages": turns("a " * 2**18, "b")}, "larger than the limit of 512"),
            ({"messages": turns(*"ab" * 2000)}, "larger than the limit of 512"),
            ({"prompt": "a " * 2**18, "completion": "b"}, "larger than the limit of 512"),
        ):
            with self.subTest(says):
                self.write_rows([good, good, row, good])
                error = self.snug("inspect", self.job, status=2).json["error"]
                self.assertIn("rows.jsonl: line 3: ", error)
                self.assertIn(says, error)

    def test_truncation_keeps_the_turns_that_fit(self):
        self.write_rows([{"messages": turns(*"abcd")}, {"messages": turns("a " * 50, "b")}])
        whole = self.snug("inspect", self.job).json["rows"][0]
        kept = len(whole["ids"]) - 6
        cut = self.snug("inspect", self.job, f"data.sequence={kept - 1}", "data.truncate=true").json
        self.assertEqual((cut["samples"], cut["truncated"], cut["left_out"]), (1, 1, 1))
        for key in ("ids", "trained"):
            self.assertEqual(cut["rows"][0][key], whole[key][:kept])
        self.assertEqual(cut["trained_tokens"], 2)


class Files(ChatTest):
    def assert_same(self, rows, files):
        self.write_rows(rows)
        expected = self.snug("inspect", self.job, flags=["--rows", 99]).json
        for name, content in files:
            with self.subTest(name, start=content[:60]):
                data = {"format": "jsonl" if "json" in name else "csv", "path": name}
                self.write(name, content)
                found = self.snug("inspect", self.job | {"data": data}, flags=["--rows", 99]).json
                self.assertEqual(found, expected)

    def test_text_stays_text(self):
        rows = [{"id": 1, "prompt": text, "completion": text + "!"} for text in AWKWARD]
        self.assert_same(
            rows,
            [
                ("a.json", json.dumps(rows)),
                (
                    "a.json",
                    ("\n" + json.dumps(rows, indent=2)).replace("\n", "\r\n").encode("utf-16"),
                ),
                ("a.json.gz", gzip.compress(json.dumps(rows).encode())),
                ("a.csv", table(rows)),
                ("a.csv", table(rows, quoting=csv.QUOTE_ALL).encode("utf-8-sig")),
                ("a.csv", "sep=;\nMy export\n\n" + table(rows, delimiter=";") + ";;\n"),
                ("a.tsv", table(rows, delimiter="\t").replace("prompt", "Prompt").encode("utf-16")),
            ],
        )

    def test_a_cell_holds_messages_as_json_or_as_python_prints_them(self):
        def numpy(items):
            return "[" + "\n ".join(map(repr, items)) + "]"

        spellings = (json.dumps, repr, numpy)
        rows = [{"messages": turns(text, "b\x01\U000e0001"), "label": None} for text in AWKWARD]
        self.assert_same(rows, [("a.csv", table(rows, spell)) for spell in spellings])
        rows = [{"messages": turns("a", "b, c")}]
        self.assert_same(rows, [("a.csv", table(rows, repr, delimiter=each)) for each in ";\t"])
        rows = [{"prompt": turns("a"), "completion": turns("a", "b")[1:]}]
        self.assert_same(rows, [("a.csv", table(rows, spell)) for spell in spellings])

    def test_spaces_after_separators_count_unless_the_header_has_them(self):
        rows = [{"prompt": "a", "completion": "b, c"}]
        self.assert_same(rows, [("a.csv", 'prompt, completion\na, "b, c"\n')])

    def test_a_fault_in_the_file_is_named(self):
        for format, content, says in (
            ("jsonl", '[{"text": "a b"}, {"txt": "a"}]', "line 1, row 2: the row needs"),
            ("jsonl", '[\n{"text": "a b"},\n"c"]', "line 3, row 2: each item of the array must"),
            ("jsonl", '[{"text": "a b"},', "the file ends inside its JSON array"),
            ("jsonl", '[{"text": "a b"}]\n[]', "something follows the JSON array"),
            ("jsonl", "[]", "has no rows"),
            ("csv", 'text\n"a\nb"\nc, d\n', "line 4: the row has 2 cells, but the header has 1"),
            ("csv", "prompt,completion\na\n", "line 2: the row has 1 cells"),
            ("csv", "prompt,completion\n,b\na,\n", 'line 3: the row\'s "completion" is empty'),
            ("csv", "instruction,input,output\na,b,\n", '"output" is empty'),
            ("csv", 'text\n"a" b\n', "line 2: a quote is not closed"),
            ("csv", "question;answer\nWhat is sent?;text\n", 'but it has "question", "answer"'),
            ("csv", "text,label\na b,\nc d,1\n", 'line 3: the row has a "label"'),
            ("csv", b"text\ncaf\xe9\n", "line 2 is not valid UTF-8"),
        ):
            self.write("rows.jsonl", content)
            self.refuses(says, f"data.format={format}")

    def test_columnar_files_are_refused_in_any_format(self):
        parquet = b"PAR1\x15\0\1\2\0\0\0PAR1"
        for content, says in (
            (parquet, "parquet.read_table"),
            (gzip.compress(parquet), 'open(out, "x")'),
            (b"ARROW1\0\0\1\2ARROW1", "pyarrow.ipc.open_file"),
            (b"\xff\xff\xff\xff\1\0\0\0\xff\xff\xff\xff\0\0\0\0", "pyarrow.ipc.open_stream"),
        ):
            self.write("set/part", content)
            for format, path in (("jsonl", "set/part"), ("csv", "set/part"), ("text", "set")):
                self.refuses(says, f"data.format={format}", f"data.path={path}")

    def test_a_folder_of_rows_may_have_a_readme(self):
        self.write("set/README.md", "# Rows")
        self.write("set/train.jsonl", {"messages": turns("a", "b")})
        self.assertEqual(self.rows("data.path=set"), [shown("a", "b")])

    def test_rows_do_not_quietly_train_as_prose(self):
        self.write_rows([{"text": "a b c d e f g h"}] * 3)
        self.job["data"] |= {"format": "text", "sequence": 4}
        self.refused(self.job, says='set data.format to "jsonl"')
        (self.folder / "rows.jsonl").rename(self.folder / "rows.txt")
        self.assertIn("holds rows", self.snug("train", self.job, "data.path=rows.txt").err)

    @measures_memory
    def test_the_budget_holds_for_the_largest_conversation_and_a_long_file(self):
        largest = {"messages": turns("a", "\1 " * (2**18 - 1000))}
        self.write("rows.jsonl", json.dumps([largest] + [{"text": "a b", "x": "y" * 2000}] * 5000))
        self.job["data"] |= {"sequence": 16, "truncate": True}
        least = self.minimum(self.job, NOWHERE)
        self.assertLess(least, 64 * MIB)
        result = self.snug("train", self.job, NOWHERE, f"memory.budget={least}")
        self.assertLessEqual(result.peak, least)


class Inspect(ChatTest):
    def test_its_flags_are_the_targets_that_training_counts(self):
        self.write_rows([{"messages": turns(*"abcd")}])
        row = self.snug("inspect", self.job).json["rows"][0]
        self.assertEqual(self.ids(row["text"]), row["ids"])
        self.write_ids("x", row["ids"][:-1])
        self.write_ids(
            "y",
            [id if flag else -100 for id, flag in zip(row["ids"], row["trained"], strict=True)][1:],
        )
        arrays = 'data={"format": "npy", "inputs": "x", "targets": "y"}'
        own, expected = (self.snug("train", self.job, NOWHERE, *s).json for s in ([], [arrays]))
        self.assertEqual(own["loss"], expected["loss"])

    def test_it_needs_no_weights_writes_nothing_and_passes_over_what_is_held_out(self):
        (self.folder / "m/model.safetensors").unlink()
        self.write_rows({"text": "a" + " b" * length} for length in range(1, 101))
        result = self.snug("inspect", self.job, "data.validation=0.5", flags=["--rows", 60]).json
        lengths = [len(row["ids"]) - 1 for row in result.pop("rows")]
        self.assertEqual((len(lengths), lengths), (50, sorted(set(lengths))))
        self.assertNotEqual(lengths, list(range(2, 52)))
        expected = {"samples": 50, "held_out": 50, "median_length": 51, "longest": 101}
        expected |= {"percentile_99_length": 100, "tokens": 5250, "trained_tokens": 5150}
        self.assertLess(expected.items(), result.items())
        self.assertFalse((self.folder / "run.out").exists())

    def test_no_text_can_pass_for_a_mark(self):
        self.write_rows([{"prompt": "⟦\\n\x1b\t", "completion": "⟧\r"}])
        expected = shown(r"\u27e6\\n\u001b\t", r"\u27e7\r")
        self.assertEqual(self.rows(), [expected])

    def test_windows_and_tables(self):
        self.write("a.txt", "a b c d e")
        self.job["data"] = {"format": "text", "path": "a.txt", "sequence": 2}
        self.assertEqual(self.rows(), ["a⟦ b c⟧", " c⟦ d e⟧"])
        self.write("a.csv", "x,y\n1,no\n3,yes\n")
        self.job["model"] = sequential([1], linear(2))
        self.job["data"] = {"format": "csv", "path": "a.csv", "target": "y"}
        rows = self.snug("inspect", self.job).json["rows"]
        self.assertEqual(rows, [{"inputs": [-1], "targets": [0]}, {"inputs": [1], "targets": [1]}])
