"""Copy into the built package what a checkout keeps at its root. Links would not survive Git on Windows."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithBundles(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            package = Path(self.build_lib, "monai_shapes")
            for part in (*Path("bundles").glob("*/configs"), *Path("bundles").glob("*/docs")):
                shutil.copytree(part, package / part, dirs_exist_ok=True)
            for name in ("LICENSE", "requirements.txt"):
                shutil.copyfile(name, package / name)


setup(cmdclass={"build_py": BuildWithBundles})
