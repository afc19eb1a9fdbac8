import asyncio
import sys
from collections import defaultdict

import pytest
import pytest_lsp
from lsprotocol import types

import tvmscript_tx as tx

SCRIPT = """\
from tvm.script import tirx as Tx

@Tx.prim_func
def scale(A: Tx.Buffer((4,), "float32")):
    for i in range(4):
        A[i] = A[i] * 2.0
"""
MARKS_THAT_IT_RAN = "import pathlib; pathlib.Path(__file__).with_suffix('.ran').touch()\n"

pytestmark = pytest.mark.asyncio(loop_scope="module")


class Published(dict):
    """Keeps every list of diagnostics, where the client keeps the last, so that a slow test misses none."""

    def __init__(self):
        self.every = defaultdict(list)

    def __setitem__(self, uri, diagnostics):
        self.every[uri].append(diagnostics)


@pytest_lsp.fixture(
    scope="module",
    loop_scope="module",
    config=pytest_lsp.ClientServerConfig(server_command=[sys.executable, "-m", "tvmscript_tx", "lsp"]),
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    lsp_client.diagnostics = Published()
    await lsp_client.initialize_session(
        types.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code"))
    )
    yield
    await lsp_client.shutdown_session()


class Editor:
    """One file in an editor that starts with the default settings."""

    def __init__(self, client, path):
        self.client, self.path, self.uri = client, path, path.as_uri()
        self.document = types.TextDocumentIdentifier(self.uri)
        self.output = path.with_name("k_tx.py")
        self.unread = client.diagnostics.every[self.uri]
        client.messages.clear()
        self.configure(trusted=False, generate="existing", timeLimit=3600)

    def configure(self, **settings):
        self.client.workspace_did_change_configuration(
            types.DidChangeConfigurationParams({"tvmscript-tx": settings})
        )

    async def open(self, text):
        self.path.write_text(text, "utf-8")
        item = types.TextDocumentItem(self.uri, "python", 1, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.published()

    async def edit(self, where, text):
        change = types.TextDocumentContentChangePartial(where, text)
        document = types.VersionedTextDocumentIdentifier(2, self.uri)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        return await self.published()

    async def about_to_save(self):
        params = types.WillSaveTextDocumentParams(self.document, types.TextDocumentSaveReason.Manual)
        assert not await self.client.text_document_will_save_wait_until_async(params)

    def save(self):
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(self.document))

    async def published(self):
        """The next list of diagnostics that the server sends for this file."""
        await self.until(lambda: self.unread)
        return list(self.unread.pop(0))

    async def told(self, text):
        await self.until(lambda: any(text in each.message for each in self.client.messages))

    async def until(self, condition):
        """Waits however slow the machine is. A server that fails says so, or ends; then this fails too."""
        while not condition():
            assert not self.client.stopped
            messages = [each.message for each in self.client.messages]
            assert not [each for each in messages if "a bug" in each or "could not be checked" in each]
            await asyncio.sleep(0.005)


def on_line(line, start, end):
    return types.Range(types.Position(line, start), types.Position(line, end))


@pytest.fixture
def editor(client, tmp_path):
    editor = Editor(client, tmp_path / "k.py")
    yield editor
    client.text_document_did_close(types.DidCloseTextDocumentParams(editor.document))


async def test_a_misspelling_is_marked_in_code_units_and_its_fix_clears_it(editor):
    text = "# \f\n" + SCRIPT.replace("A[i] * 2.0", 'len("😀") * Tx.expp(A[i])')
    [found] = await editor.open(text)
    assert (found.code, found.range) == ("unknown-name", on_line(6, 27, 34))
    params = types.CodeActionParams(editor.document, found.range, types.CodeActionContext([found]))
    [action] = await editor.client.text_document_code_action_async(params)
    [edit] = action.edit.changes[editor.uri]
    assert edit.new_text == "Tx.exp"
    assert await editor.edit(edit.range, edit.new_text) == []


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python tells no columns")
async def test_a_full_check_adds_fixes_and_the_safe_ones_are_one_action(editor):
    editor.configure(trusted=True)
    await editor.open(SCRIPT.replace("A[i] * 2.0", "abs(A[i])\n        A[i] = Tx.expp(A[i])"))
    editor.save()
    assert [each.code for each in await editor.published()] == ["unknown-name"]
    assert [each.code for each in await editor.published()] == ["not-constant", "unknown-name"]
    context = types.CodeActionContext([], only=["source.fixAll"])
    params = types.CodeActionParams(editor.document, on_line(0, 0, 0), context)
    [action] = await editor.client.text_document_code_action_async(params)
    assert [edit.new_text for edit in action.edit.changes[editor.uri]] == ["Tx.abs"]


async def test_names_are_completed_and_explained_in_a_text_that_does_not_parse(editor):
    [found] = await editor.open(SCRIPT + "        Tx.Buffer((1, 2), Tx.axis.")
    assert found.code == "syntax-error"
    client, end = editor.client, types.Position(6, 34)
    items = await client.text_document_completion_async(types.CompletionParams(editor.document, end))
    assert {"remap", "spatial", "reduce"} <= {item.label for item in items}
    hover = await client.text_document_hover_async(types.HoverParams(editor.document, types.Position(6, 12)))
    assert "Tx.Buffer(shape" in hover.contents.value
    help = await client.text_document_signature_help_async(types.SignatureHelpParams(editor.document, end))
    assert help.signatures[0].parameters[help.active_parameter].label.startswith("dtype")


async def test_a_family_of_operators_is_completed(editor):
    await editor.open("from tvm.script import relax as R\nR.")
    params = types.CompletionParams(editor.document, types.Position(1, 2))
    assert {"nn", "add"} <= {
        each.label for each in await editor.client.text_document_completion_async(params)
    }


async def test_plain_python_is_left_to_other_servers(editor):
    assert await editor.open("@property\ndef f(:\n") == []


async def test_output_is_regenerated_before_saving_where_it_exists_or_is_asked_for(editor):
    await editor.open(SCRIPT)
    await editor.about_to_save()
    assert not editor.output.exists()
    editor.configure(generate="always")
    await editor.about_to_save()
    assert editor.output.read_text() == tx.transpile(SCRIPT, editor.path)
    editor.configure(generate="existing")
    await editor.edit(on_line(5, 22, 25), "3.0")
    await editor.about_to_save()
    expected = tx.transpile(SCRIPT.replace("2.0", "3.0"), editor.path)
    assert editor.output.read_text() == expected
    await editor.edit(on_line(5, 22, 25), "oops")
    await editor.about_to_save()
    assert editor.output.read_text() == expected


async def test_an_untrusted_project_runs_nothing_and_gets_no_output(editor, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.tvmscript-tx]\nplugins = ["their_plugin"]')
    (tmp_path / "their_plugin.py").write_text(MARKS_THAT_IT_RAN + "def twice(x):\n    'Doubles.'\n")
    editor.configure(generate="always")
    await editor.open(MARKS_THAT_IT_RAN + SCRIPT + "import their_plugin as P\nP.twice")
    await editor.about_to_save()
    editor.save()
    await editor.published()
    await editor.told("names the plugin `their_plugin`")
    hover = types.HoverParams(editor.document, types.Position(8, 3))
    assert await editor.client.text_document_hover_async(hover) is None
    assert (list(tmp_path.glob("*.ran")), editor.output.exists()) == ([], False)
    editor.configure(trusted=True)
    assert "Doubles." in (await editor.client.text_document_hover_async(hover)).contents.value
    await editor.about_to_save()
    assert editor.output.exists()


async def test_a_trusted_file_gets_the_full_check_on_saving(editor):
    editor.configure(trusted=True)
    assert await editor.open(SCRIPT.replace("range(4)", "range(5)")) == []
    editor.save()
    assert await editor.published() == []  # What is known without running it comes first.
    assert [each.code for each in await editor.published()] == ["buffer-overrun"]


async def test_a_script_that_never_ends_is_stopped(editor):
    editor.configure(trusted=True, timeLimit=0.5)
    await editor.open("import threading; threading.Event().wait()\n" + SCRIPT)
    editor.save()
    assert await editor.published() == []
    await editor.told("took more than 0.5 s")
    assert len(await editor.edit(on_line(6, 22, 25), "oops")) == 1
