"""What takes a fresh process to see: its resident size, and the checks at import."""

import os
import subprocess
import sys
import textwrap
import unittest


def run(script):
    """On the CPU, with malloc's default settings."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "GLIBC_"))}
    variables["CUDA_VISIBLE_DEVICES"] = ""
    command = [sys.executable, "-Bc", textwrap.dedent(script)]
    return subprocess.check_output(command, env=variables, text=True)


class Process(unittest.TestCase):
    def test_the_resident_size_follows_the_tensors(self):
        script = """
            import os, random, torch, snug_torch
            from models import deep_cnn
            def resident(key):
                status = dict(line.split(":", 1) for line in open("/proc/self/status"))
                return int(status[key][:-3]) >> 10
            def step(x):
                model(x).sum().backward()

            model, x = deep_cnn(32, depth=48)
            snug_torch.fit(model, x[:1], "2MiB")
            step(x[:1])
            before = resident("VmRSS")
            snug_torch.fit(model, x, "64MiB")
            print(model.plan.plain_peak_bytes >> 20)
            for samples in (32, 27):
                step(x[:samples])
            print(resident("VmHWM") - before)

            # No two tensors share memory, in any order of sizes, and after a fork.
            random.seed(0)
            child, tensors = os.fork(), {}
            torch.set_num_threads(1)
            for number in range(600):
                tensors[number] = torch.full([random.randrange(1 << 12, 1 << 18)], number)
                while len(tensors) > random.randrange(40):
                    gone = random.choice(list(tensors))
                    assert tensors.pop(gone).eq(gone).all()
            if child == 0:
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0

            kept = tensors.popitem()
            tensors.clear()
            snug_torch.unfit(model)
            assert kept[1].eq(kept[0]).all()
            print(resident("VmRSS") - before)
        """
        plain, fitted, unfitted = map(int, run(script).split())
        self.assertGreater(plain, 380)
        self.assertLess(fitted, 80)
        self.assertLess(unfitted, 20)

    def test_what_is_missing_is_named_at_import(self):
        script = """
            import sys
            def complain():
                try:
                    import snug_torch
                except ImportError as error:
                    print(error)
            sys.modules["torch"] = None
            complain()
            del sys.modules["torch"]
            import torch
            del torch._C._autograd._get_sequence_nr, torch.nn.utils.parametrize._cache
            complain()
        """
        absent, changed = run(script).splitlines()
        self.assertIn("pip install torch", absent)
        self.assertRegex(changed, r"PyTorch 2\..* lacks .*_get_sequence_nr, .*parametrize._cache\.")
