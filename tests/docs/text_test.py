"""Links, names and YAML in the manual."""

import re
import subprocess
import tempfile
import unittest

import yaml
from manual import PAGES, PREFIX, ROOT, blocks, find_tool, inlines


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = PAGES[page]
    titles = [title.content for start, title in zip(tokens, tokens[1:]) if start.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each file and anchor of this repository that the page refers to."""
    addresses = [link.attrs["href"] for link in inlines(page, "link_open")]
    addresses += [image.attrs["src"] for image in inlines(page, "image")]
    for address in addresses:
        if "://" not in address:
            path, _, anchor = address.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def yaml_blocks(key):
    return [block for block in blocks("yaml") if key in yaml.safe_load(block.text)]


class Text(unittest.TestCase):
    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            for target, anchor in links(page):
                with self.subTest(page=page.name, target=target.name):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_readme_leads_to_every_page(self):
        readme = ROOT / "README.md"
        self.assertEqual(set(PAGES) - {readme} - {target for target, _ in links(readme)}, set())

    def test_no_code_escapes_the_tests(self):
        for block in blocks():
            with self.subTest(str(block)):
                self.assertIn(block.language, {"cpp", "go", "proto", "cmake", "sh", "console", "yaml", "text", ""})
                if block.language in {"text", ""}:
                    self.assertNotRegex(block.text, r"(?m)^#include|^\s*tern::.*;$", "mark C++ as cpp")

    def test_every_variable_and_option_of_terns_is_in_the_sources(self):
        pattern = r"\bTERN_[A-Z_]*[A-Z]\b"
        search = ["grep", "-rhoIE", "--exclude=*.md", "--exclude-dir=node_modules", "--exclude-dir=docs", pattern]
        sources = "CMakeLists.txt dev cmake base heap gc sched adapters support proto agent analysis cli dashboards".split()
        sources += ["tests", "bench"]
        known = set(subprocess.check_output([*search, *sources], cwd=ROOT, text=True).split())
        for page in PAGES:
            if page.name != "CHANGELOG.md":
                self.assertEqual(set(re.findall(pattern, page.read_text())) - known, set(), page.name)

    def test_every_installed_file_is_installed(self):
        for page in PAGES:
            for path in re.findall(r"/usr/local/(\w+/[\w/.-]*\w)", page.read_text()):
                self.assertTrue((PREFIX / path).exists(), f"{page.name}: {path}")

    def test_all_yaml_is_of_a_kind_that_is_checked(self):
        self.assertCountEqual(blocks("yaml"), yaml_blocks("kind") + yaml_blocks("scrape_configs"))

    def test_a_pods_sidecar_shares_the_agents_socket(self):
        for block in yaml_blocks("kind"):
            pod = yaml.safe_load(block.text)["spec"]
            service, sidecar = pod["containers"]
            address = {each["name"]: each["value"] for each in service["env"]}["TERN_AGENT"]
            self.assertIn(address, [word.rpartition("=")[2] for word in sidecar["command"]])
            self.assertIn(f"0.0.0.0:{sidecar['ports'][0]['containerPort']}", sidecar["command"])
            for container in pod["containers"]:
                volume = {"name": pod["volumes"][0]["name"], "mountPath": re.fullmatch(r"unix:(.*)/.*", address)[1]}
                self.assertIn(volume, container["volumeMounts"])

    @unittest.skipUnless(find_tool("promtool"), "promtool is not installed")
    def test_prometheus_takes_each_configuration(self):
        for block in yaml_blocks("scrape_configs"):
            with self.subTest(str(block)), tempfile.NamedTemporaryFile("w") as file:
                config = yaml.safe_load(block.text)
                for job in config["scrape_configs"]:
                    # Debian builds Prometheus without it.
                    self.assertIn(job.pop("kubernetes_sd_configs", None), (None, [{"role": "pod"}]))
                yaml.safe_dump(config, file)
                file.flush()
                command = [find_tool("promtool"), "check", "config", "--syntax-only", file.name]
                done = subprocess.run(command, capture_output=True, text=True)
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)


unittest.main()
