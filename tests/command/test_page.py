"""The page, as a browser draws it."""

import unittest

from browser import CHROMIUM, Browser
from recordings import GPT, KINDS, MANY_OPS, TEN_OPS, WIDE, RecordingTest
from support import HOSTILE, MIB, NOWHERE, OVERFITTING, SANITIZED, synthetic_run

PLAN = ["memory", "arena", "layers", "tensors", "savings"]
# The share of a canvas that has one of the page's colours.
SHARE_OF = """(() => {{
  const canvas = document.querySelector('#{section} canvas');
  const hex = getComputedStyle(canvas).getPropertyValue('--{colour}');
  const wanted = [1, 3, 5].map(at => parseInt(hex.slice(at, at + 2), 16));
  const {{data}} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
  let found = 0;
  for (let at = 0; at < data.length; at += 4)
    found += wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 3);
  return 4 * found / data.length;
}})()"""


@unittest.skipUnless(CHROMIUM, "Chromium is not installed")
@unittest.skipIf(SANITIZED, "it tests the page's scripts, which no sanitizer sees")
class Page(RecordingTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = cls.enterClassContext(Browser())

    def tearDown(self):
        self.assertEqual(
            [fault for fault in self.browser.faults if "readback" not in str(fault)], []
        )
        self.assertEqual(self.browser.requests, [self.page.as_uri()])
        self.assertNotRegex(self.browser.text("main"), "NaN|undefined|Infinity")

    def show(self, *words, width=1160, **keys):
        result = self.record(*words, **keys)
        self.browser.open(self.page, width)
        return result

    def sections(self):
        return self.browser.value("[...document.querySelectorAll('section')].map(each => each.id)")

    def share_of(self, colour, section):
        return self.browser.value(SHARE_OF.format(colour=colour, section=section))

    def test_few_ops_and_many_in_light_and_dark(self):
        for run, ops in ((TEN_OPS, range(10, 16)), (MANY_OPS, range(10_000, 20_000))):
            self.show("plan", run, "memory.budget=80MiB")
            self.assertIn(len(self.part("steps")), ops)
            self.assertEqual(self.sections(), PLAN)
            for scheme, paper in (("dark", "rgb(20, 23, 28)"), ("light", "rgb(255, 255, 255)")):
                self.browser.use(scheme)
                self.assertEqual(
                    self.browser.value("getComputedStyle(document.body).backgroundColor"), paper
                )
                self.assertGreater(self.share_of("runtime", "memory"), 0.2)
                self.assertGreater(self.share_of("limit", "memory"), 0)
                self.assertGreater(self.share_of("state", "arena"), 0.05)

    def test_a_tensor_is_named_where_it_lies(self):
        plan = self.show("plan", WIDE)
        times = [0]
        for *_, seconds in self.part("steps"):
            times.append(times[-1] + seconds)
        large = [block for block in self.part("blocks") if block[3] == 4 * MIB]
        self.assertGreater(len(large), 15)
        for name, kind, address, size, lower, upper in large:
            across = (times[lower] + times[upper]) / 2 / times[-1]
            down = 1 - (address + size / 2) / plan["arena_bytes"]
            if times[upper] - times[lower] < times[-1] / 200:
                continue
            lines = self.browser.hover(
                "#arena canvas", (68 + 1036 * across) / 1112, (8 + 270 * down) / 300
            )
            self.assertEqual(lines[:2], [name, f"{KINDS[kind]}, 4.0 MiB"])
            self.assertIn(f"{lower + 1} to {upper}" if upper > lower + 1 else str(upper), lines[2])
        self.assertEqual(self.browser.hover("h1", 0.5, 0.5), [])

    def test_zooming_reaches_one_of_many_ops(self):
        self.show("plan", MANY_OPS)

        def ops_at(*places):
            lines = (self.browser.hover("#memory canvas", place, 0.5)[1] for place in places)
            return [int(line.split()[1].replace(",", "")) for line in lines]

        whole = ops_at(0.2, 0.8)
        for _ in range(3):
            self.browser.drag("#arena canvas", (0.45, 0.5), (0.55, 0.5))
        first, last = ops_at(0.2, 0.8)
        self.assertIn(last - first, range(1, 20))
        self.browser.value("document.querySelector('button').click()")
        self.assertEqual(ops_at(0.2, 0.8), whole)

    def test_zooming_gets_past_a_runtime_that_dwarfs_the_model(self):
        self.show("plan", TEN_OPS, "memory.budget=1GiB")
        before = self.share_of("state", "memory")
        self.browser.drag("#memory canvas", (0.5, 0.1), (0.5, 0.15))
        self.assertGreater(self.share_of("state", "memory"), before + 0.01)

    def test_layers_are_kept_recomputed_or_offloaded(self):
        self.show("plan", WIDE)
        self.assertNotRegex(self.browser.text("#layers tr + tr"), "recomputed|offloaded")
        self.assertEqual(self.share_of("limit", "layers"), 0)
        self.show("plan", WIDE, "checkpointing.strategy=sqrt")
        self.assertGreater(self.share_of("limit", "layers"), 0.1)
        self.show("plan", WIDE, "checkpointing.strategy=none", *self.offloading(WIDE))
        self.assertIn("offloaded; weights on disk", self.browser.text("#layers table"))
        self.assertGreater(self.share_of("scratch", "layers"), 0.1)

    def test_the_best_update_is_marked(self):
        best = self.show("train", OVERFITTING, NOWHERE)["best_step"]
        self.assertIn(f"The best update, by validation, is {best}.", self.browser.text("#loss"))
        self.assertGreater(self.share_of("limit", "loss"), 0)

    def test_after_training(self):
        run = self.show("train", GPT, "data.validation=0.1", width=420)
        self.assertEqual(self.sections(), ["loss", "measured", *PLAN])
        self.assertIn(
            f"peaked at {run['measured_peak_bytes'] / MIB:.1f} MiB", self.browser.text("#measured")
        )
        self.assertEqual(
            self.browser.hover("#loss canvas", 0.95, 0.5),
            [
                f"training {run['loss']:.4f} at update 3",
                f"validation {run['validation_loss']:.4f} at update 3",
            ],
        )
        self.assertLessEqual(self.browser.value("document.documentElement.scrollWidth"), 420)

    def test_a_refusal_and_a_failure(self):
        minimum = self.show("train", GPT, "memory.budget=1MiB", status=3)["minimum_budget_bytes"]
        self.assertIn(f"{minimum // MIB}MiB", self.browser.text(".bad"))
        wild = 'optimizer={"type": "sgd", "lr": 1e30}'
        error = self.show("train", synthetic_run(loss="mse"), wild, status=1)["error"]
        self.assertIn(error, self.browser.text(".bad"))
        self.assertEqual(self.sections(), ["loss", "measured", *PLAN])

    def test_a_comparison(self):
        comparison = self.show("compare", GPT, "memory.budget=48MiB")
        self.assertEqual(self.sections(), ["trade", "budgets", "strategies"])
        self.assertEqual(self.browser.text(".note"), comparison["advice"])
        self.assertGreater(self.share_of("parameters", "trade"), 0.002)
        rows = self.browser.value("document.querySelectorAll('tr').length")
        self.assertEqual(rows, 2 + len(comparison["budgets"]) + len(comparison["strategies"]))

    def test_names_stay_text(self):
        file = self.write(HOSTILE.replace("/", ""), TEN_OPS)
        self.show("compare", file, "plugins=[]")
        self.assertEqual(self.browser.text("h1"), file.name)
        # A run file cannot name its layers, but a page must hold whatever an op is called.
        self.record("plan", file)
        name = '"0/linear"'
        self.assertIn(name, self.page.read_text())
        escaped = r'"\u003c/script>\u003cimg src=x>"'
        self.page.write_text(self.page.read_text().replace(name, escaped))
        self.browser.open(self.page)
        self.assertIn("</script><img src=x>", self.browser.text("#tensors"))
        self.assertEqual(self.browser.value("document.images.length"), 0)
        self.assertEqual(self.browser.value("document.title").count("onerror"), 1)
