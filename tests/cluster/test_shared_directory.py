"""The NFS client, against the file system that it is served from."""

import pytest

CASES = {
    "overwrite": "echo long text >f; echo short >f; echo more >>f; cat f",
    "folders": "mkdir -p a/b; touch a/b/c; mv a z; find z; rmdir z; mkdir z; rm -r z; ls",
    "many entries": "seq 300 | xargs touch; ls | cksum",
    "names": "touch 'a b?é' ... ..x -- -n $(printf %0255d 1); ls -A; touch $(printf %0256d 1)",
    "links": "echo x >f; ln -s f s; ln f h; ln -s none d; readlink s d; cat s d; stat -c %h f",
    "rename over": "echo 1 >a; echo 2 >b; mv -n a b; cat b; mv a b; cat b; ls",
    "modes": "umask 27; mkdir d; touch f; stat -c '%a %U %G' d f; chmod 400 f; echo >f; chown 0 f",
    "read-only copy": "echo x >f; chmod 444 f; cp f g; stat -c %a g; cat g",
    "set-user-ID": "echo x >f; chmod 4755 f; stat -c %a f; echo y >>f; stat -c %a f",
    "exclusive": "set -C; echo 1 >f; echo 2 >f; cat f",
    "times": "touch -d @9.5 f; touch -ad @5 f; stat -c '%.1X %.1Y' f; touch f; find f -mmin -1",
    "program": "cp /bin/echo e; ./e runs",
    "deleted while open": "echo x >f; exec 3<f; rm f; cat <&3",
    "sparse": "truncate -s 5G f; echo end >>f; stat -c %s f; tail -c 4 f; truncate -s 1 f; wc -c f",
    "large": "seq 1000000 >f; echo | dd of=f seek=99 conv=notrunc,fsync status=none; cksum f",
    "pipe": "mkfifo p; echo through >p & cat p",
}


@pytest.mark.parametrize("case", CASES)
def test_a_client_behaves_as_the_server_does(mini, case):
    def output(node):
        return mini.shell(f"cd $(mktemp -dp .); set +e; exec 2>&1; {CASES[case]}; true", node)

    assert output("node02") == output("node01") != ""


def test_writes_are_seen_at_once_everywhere(mini):
    mini.shell("! ls log 2>&1", "node03")  # a missing name must not be remembered either
    expected = ""
    for node in ("node01", "node02", "node03", "node04") * 2:
        mini.shell(f"echo {node} >>log", node)
        expected += node + "\n"
        assert mini.shell("cat log", "node03") == (mini.shared / "log").read_text() == expected


def test_an_open_file_appends_after_what_others_wrote(mini):
    script = "exec 3>>both; echo 1 >&3; ssh node03 'echo 2 >>/cluster/shared/both'; echo 3 >&3"
    assert mini.shell(f"{script}; cat both", "node02").split() == ["1", "2", "3"]


def test_roots_files_are_closed_to_the_user(mini):
    mini.shell("umask 77; echo x >/cluster/shared/secret", "node02", root=True)
    assert "Permission denied" in mini.shell("! cat secret 2>&1", "node04")
