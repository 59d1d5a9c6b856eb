"""`snug chat`, and the folders that it and the other commands take in place of a run file."""

import json
import os
import pty
import shutil
import signal
import subprocess

from chats import TEMPLATE, ChatTest, turns
from folders import END, PRETRAINED, START
from support import MIB, OUT, SNUG, linear, measures_memory, sequential, synthetic_run

ASK = f"{START}user\n{{}}{END}\n{START}assistant\n"


def narrow_to_bf16(path):
    data = path.read_bytes()
    size = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + size])
    del header["__metadata__"]
    for entry in header.values():
        entry |= {"dtype": "BF16", "data_offsets": [end // 2 for end in entry["data_offsets"]]}
    text = json.dumps(header).encode()
    halves = memoryview(data[8 + size :]).cast("H")[1::2].tobytes()
    path.write_bytes(len(text).to_bytes(8, "little") + text + halves)


class Chat(ChatTest):
    def answers(self, lines, *flags):
        self.last = self.command("chat", "m", "--tokens", 6, "--json", *flags, given=lines)
        return self.last.lines

    def continued(self, text):
        flags = ["--prompt", text, "--tokens", 6, "--set", "data.chat=false", "--json"]
        return self.command("generate", "m", *flags).json

    def test_a_prompt_goes_through_the_template(self):
        said = "{{ 1 + 1 }} /clear"
        expected = self.continued(f"{START}system\nBe brief{END}\n" + ASK.format(said))
        [answer] = self.answers("", "--prompt", said, "--system", "Be brief")
        for key in ("prompt_ids", "token_ids"):
            self.assertEqual(answer[key], expected[key])
        self.assertTrue(expected["text"].endswith("assistant\n" + answer["text"]))
        self.assertIn("cut off after 6 tokens", self.last.err)

    def test_a_message_is_a_line_of_utf8(self):
        self.assertEqual(len(self.answers("a\rb\nc\r\n")), 3)
        refusal = self.command("chat", "m", "--prompt", os.fsdecode(b"a\xff"), status=2)
        self.assertIn("UTF-8", refusal.err)

    def test_generate_wraps_a_plain_prompt_once(self):
        expected = self.continued(ASK.format("Hi"))["token_ids"]
        for prompt in ("Hi", ASK.format("Hi")):
            result = self.command("generate", "m", "--prompt", prompt, "--tokens", 6, "--json")
            self.assertEqual(result.json["token_ids"], expected)

    def test_each_turn_is_answered_as_the_whole_conversation_would_be(self):
        rewriting = TEMPLATE.replace("{{ message.content }}", "{{ message.content[loop.last:] }}")
        for fixture, template in (
            ("llama3", TEMPLATE),
            ("llama3", rewriting),
            ("qwen3", rewriting),
        ):
            self.copy(fixture)
            self.edit("config", max_position_embeddings=512)
            self.write("m/chat_template.jinja", template)
            said = ["one two", "three", "four"]
            answers = self.answers("\ufeff" + "\r\n\r\n".join(said))
            self.assertEqual(len(answers), 3)
            texts = [
                text
                for pair in zip(said, answers, strict=True)
                for text in (pair[0], pair[1]["text"])
            ]
            for count, answer in zip((1, 3, 5), answers, strict=True):
                whole = ""
                for at, turn in enumerate(turns(*texts[:count])):
                    cut = template == rewriting and at == count - 1
                    whole += f"{START}{turn['role']}\n{turn['content'][cut:]}{END}\n"
                expected = self.continued(whole + f"{START}assistant\n")
                for key in ("prompt_ids", "token_ids"):
                    self.assertEqual(answer[key], expected[key])

    def test_old_turns_make_room_and_the_system_prompt_stays(self):
        answers = self.answers("the\n" * 12, "--context", 100, "--system", "a")
        self.assertIn("oldest turns are dropped", self.last.err)
        opening = answers[0]["prompt_ids"]
        for answer in answers:
            self.assertLessEqual(len(answer["prompt_ids"] + answer["token_ids"]), 101)
            self.assertEqual(answer["prompt_ids"][: len(opening)], opening)

    @measures_memory
    def test_the_context_is_what_the_budget_holds(self):
        config = {
            "model_type": "llama",
            "vocab_size": 2061,
            "hidden_size": 128,
            "intermediate_size": 8,
        }
        config |= {
            "num_hidden_layers": 24,
            "num_attention_heads": 2,
            "max_position_embeddings": 10**5,
        }
        data = {"format": "synthetic", "samples": 1, "sequence": 2}
        model = {"type": "transformer", "config": config}
        self.snug("train", synthetic_run(model, batch=1, steps=1, data=data), OUT)
        self.write("m/config.json", config)
        shutil.copy(self.folder / "out/model.safetensors", self.folder / "m")
        refusal = self.command("chat", "m", "--budget", "1MiB", "--json", given="", status=3)
        least = refusal.lines[0]["minimum_budget_bytes"]
        for budget, drops in ((least, True), (least + 48 * MIB, False)):
            self.answers(("the " * 40 + "\n") * 8, "--budget", budget)
            self.assertLessEqual(self.last.peak, budget)
            self.assertEqual("dropped" in self.last.err, drops)

    def test_bad_requests(self):
        for lines, flags, says in (
            ("the " * 10**6, [], "too long for a context of 512"),
            ("", ["--prompt", "the " * 600], "only 512 positions"),
            ("no\n", [], "Not that"),
            (b"\xff\n", [], "UTF-8"),
            ("", ["--context", 513], "only 512 positions"),
            ("", ["--top-p", 0.5], "--temperature"),
        ):
            self.assertIn(says, self.command("chat", "m", *flags, given=lines, status=2).err)
        self.assertIn("snug generate", self.command("chat", PRETRAINED / "gpt2", status=2).err)

    def test_at_a_terminal_a_refusal_or_ctrl_c_ends_only_the_turn(self):
        self.edit("config", max_position_embeddings=10**6, eos_token_id=None)
        keyboard, terminal = pty.openpty()
        words = [SNUG, "chat", self.folder / "m", "--tokens", "100000", "--context", "100000"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(words, stdin=terminal, **pipes) as child:
            os.write(keyboard, b"no\nthe\n")
            child.stdout.read(1)
            child.send_signal(signal.SIGINT)
            os.write(keyboard, b"\x04")
            err = child.communicate()[1].decode()
        os.close(keyboard)
        os.close(terminal)
        self.assertEqual(child.returncode, 0, err)
        self.assertIn("Not that", err)
        self.assertNotIn("cut off", err)
        self.assertEqual(err.count("\n> "), 3)


class Folders(ChatTest):
    def test_an_output_folder_stands_for_its_run(self):
        self.write("work/table.csv", "x,y\n" + "".join(f"{n},{'ab'[n > 9]}\n" for n in range(20)))
        data = {"format": "csv", "path": "table.csv", "target": "y", "validation": 0.2}
        run = self.write("work/job.json", synthetic_run(sequential([1], linear(3)), data=data))
        wider = ["--set", "model.layers.0.out=2"]
        self.command("train", run, *wider)
        table = self.folder / "work/table.csv"
        expected = [
            self.command(*words, *wider).out for words in (["eval", run], ["predict", run, table])
        ]
        run.unlink()
        (self.folder / "work").rename(self.folder / "moved")
        self.assertEqual(self.command("eval", "moved/job.out").out, expected[0])
        self.assertEqual(
            self.command("predict", "moved/job.out/", "moved/table.csv").out, expected[1]
        )
        self.assertIn("on 20 samples", self.command("eval", "moved/job.out", "moved/table.csv").out)
        (self.folder / "moved/job.out/snug_run.json").unlink()
        self.assertIn("name the run file", self.command("eval", "moved/job.out", status=2).err)

    def test_a_model_folder_is_scored_on_the_data_that_is_named(self):
        self.write_rows([{"messages": turns("a", "b")}] * 3)
        self.write("m/run.json", self.job | {"output": {"dir": "elsewhere"}})
        self.assertIn("name a file of data", self.command("eval", "m", status=2).err)
        expected = self.snug("eval", self.job, "data.validation.path=rows.jsonl").json["loss"]
        for words in (["rows.jsonl"], ["--set", "data=" + json.dumps(self.job["data"])]):
            self.assertEqual(self.command("eval", "m", *words, "--json").json["loss"], expected)

    @measures_memory
    def test_a_bf16_base_generates_in_the_budget_that_trained_it(self):
        config = {
            "model_type": "gpt2",
            "vocab_size": 256,
            "n_positions": 16,
            "snug_tokenizer": "bytes",
        }
        model = {
            "type": "transformer",
            "config": config | {"n_layer": 16, "n_embd": 256, "n_head": 4},
        }
        self.snug("train", synthetic_run(model, batch=1, steps=1), "output.dir=base")
        narrow_to_bf16(self.folder / "base/model.safetensors")
        model = {
            "type": "transformer",
            "path": "base",
            "lora": {"rank": 1, "targets": "all-linear"},
        }
        run = synthetic_run(model, batch=1, steps=1)
        least = self.minimum(run, OUT)
        self.snug("train", run, OUT, f"memory.budget={least}")
        words = ["generate", "out", "--prompt", "the", "--tokens", 8, "--json"]
        unmerged = self.command(*words)
        self.assertLessEqual(unmerged.peak, least)
        shutil.rmtree(self.folder / "out/snapshots")
        self.command(*words, status=3)
        merged = self.command(*words, "--budget", "1GiB")
        self.assertEqual(merged.json["token_ids"], unmerged.json["token_ids"])
