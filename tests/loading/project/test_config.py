import pytest

from tvmscript_tx.errors import InputError
from tvmscript_tx.loading.project.config import Config, config_for

TABLE = "[tool.tvmscript-tx]\n"


def test_the_nearest_table_applies_within_a_repository(tmp_path):
    (tmp_path / "pyproject.toml").write_text(TABLE + "strict = true")
    for folder in ("package", "repository"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "pyproject.toml").write_text("[project]")
    (tmp_path / "repository" / ".git").mkdir()
    assert config_for(tmp_path / "package" / "a.py") == Config(tmp_path, strict=True)
    assert config_for(tmp_path / "repository" / "a.py") == Config(tmp_path / "repository")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_file_may_be_saved_in_any_usual_way(tmp_path, ending, encoding):
    text = TABLE + '\toutput = "généré"'
    (tmp_path / "pyproject.toml").write_bytes(text.replace("\n", ending).encode(encoding))
    assert config_for(tmp_path).output == "généré"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE + "exlude = []", "unknown key `exlude`; did you mean `exclude`"),
        (TABLE + "zzz = 1", "unknown key `zzz`; the keys are"),
        (TABLE + "generation = 0.27", '`generation` must be one of "classic", "0.27", "tirx", not 0.27'),
        (TABLE + 'plugins = "one"', "`plugins` must be a list of strings"),
        (TABLE + 'instances = {a.py = ["make()"]}', "quoted file names"),
        ("[tool.tvmscript_tx]\nstrict = true", r"called \[tool.tvmscript-tx\], not \[tool.tvmscript_tx\]"),
        ("[tvmscript-tx]\nstrict = true", r"not \[tvmscript-tx\]"),
        (TABLE + r'instances = {"a\u0000.py" = []}', "quoted file names"),
        (TABLE + "version = 2", "is version 2"),
        (TABLE + "strict = ", "not valid TOML"),
        (TABLE.encode("utf-16"), "the text is not UTF-8"),
        (TABLE.encode("utf-16-le"), "not valid TOML"),
        (TABLE.encode() + b"# caf\xe9\n", "pyproject.toml:2: the text is not UTF-8"),
    ],
)
def test_a_wrong_configuration_names_the_cause(tmp_path, content, message):
    (tmp_path / "pyproject.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match=message):
        config_for(tmp_path)
