from setuptools import find_packages, setup

# One root for all packages: a mapping per package hides editable installs from dbt's plugin scan.
setup(package_dir={"": "python_plugin"}, packages=find_packages("python_plugin", exclude=["tests*"]))
