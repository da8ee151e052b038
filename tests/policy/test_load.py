import pytest

from mcptrust import McptrustError
from mcptrust.inputs.files import WorkTree
from mcptrust.policy.load import load_chain
from tests.support import write


def load(root, files, name=None):
    return load_chain(WorkTree(write(root, files)), name).policy


def test_presets(tmp_path):
    default, strict, advisory = (load(tmp_path, {}, name) for name in (None, "strict", "advisory"))
    assert (default.min_grade, default.fail_on) == ("B", ["drift", "unapproved", "incomplete"])
    assert (strict.min_grade, strict.fail_on) == ("A", default.fail_on)
    assert (strict.require_pinned, strict.require_lock, strict.require_tools) == (True, True, True)
    assert (advisory.min_grade, advisory.fail_on) == (None, [])


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "extends:\n", "requirePinned: true\n"])
@pytest.mark.parametrize("place", ["mcptrust.yml", ".github/mcptrust.yml"])
def test_a_policy_extends_the_default_unless_it_says_otherwise(tmp_path, text, place):
    policy = load(tmp_path, {place: text})
    assert (policy.min_grade, len(policy.fail_on), policy.require_pinned) == ("B", 3, "true" in text)


def test_lists_replace_maps_merge_null_unsets(tmp_path):
    policy = load(
        tmp_path,
        {
            "ci/base.yml": "extends: strict\nfailUnder: 90\nservers:\n"
            "  'npm:a': {minGrade: C}\n  'npm:b': {minGrade: D}\n",
            ".github/mcptrust.yml": "extends: ../ci/base.yml\nfailOn: [drift]\nfailUnder: null\nrequireLock: ~\n"
            "servers:\n  'npm:a': {failUnder: 70}\n  'npm:b': null\n",
        },
    )
    assert (policy.min_grade, policy.fail_on, policy.fail_under, policy.require_lock) == ("A", ["drift"], None, False)
    assert {key: (one.min_grade, one.fail_under) for key, one in policy.servers.items()} == {"npm:a": ("C", 70)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_spellings_give_the_same_policy(tmp_path, encoding):
    clean = load(tmp_path, {"mcptrust.yml": "minGrade: A\nfailOn: [drift]\ndenyRules: [MTC-FLOW-*]\n"})
    odd = "# ours\r\nminGrade: a\r\nfailOn:\r\n  - DRIFT\r\ndenyRules: [mtc-flow-*, ]\r\n".encode(encoding)
    assert load(tmp_path, {"mcptrust.yml": odd}) == clean


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("failUnder: 80\nminGrad: B\n", 2, "unknown key 'minGrad'; did you mean 'minGrade'?"),
        ("min_grade:\n", 1, "did you mean 'minGrade'?"),
        ("failOn:\n  - drift\n  - incomplet\n", 3, "did you mean 'incomplete'?"),
        ("failOn: drift\n", 1, "failOn: must be a list"),
        ("\nmaxCapability: hihg\n", 2, "did you mean 'high'?"),
        ("denyRules: [MTC-TOFU-01]\n", 1, "did you mean 'MTC-TOFU-001'?"),
        ("disabledRules: [MTC-NOPE-*]\n", 1, "unknown rule"),
        ("failUnder: 101\n", 1, "100"),
        ("failUnder: true\n", 1, "whole number"),
        ("servers:\n  github: {minGrade: C}\n", 2, "bare name"),
        ("servers:\n  'npm:a':\n    live: {heders: {}}\n", 3, "did you mean 'headers'?"),
        ("allowServers: ['nmp:a']\n", 1, "did you mean 'npm'?"),
        ("suppress:\n  - rule: MTC-SUP-013\n", 2, "'reason' is required"),
        ("minGrade: A\nminGrade: F\n", 1, "'minGrade' is given more than once"),
        ("extends: strikt\n", 1, "nearest preset is 'strict'"),
        ("extends: mcptrust.yml\n", 1, "leads back"),
        ("extends: ../outside.yml\n", 1, "leads out of the repository"),
        ("- minGrade: A\n", 1, "must be a map"),
        ("minGrade: A\n\tfailUnder: 3\n", 2, ""),
    ],
)
def test_a_fault_names_its_line_and_cause(tmp_path, text, line, cause):
    with pytest.raises(McptrustError) as caught:
        load(tmp_path, {"mcptrust.yml": text})
    assert (caught.value.path, caught.value.line) == ("mcptrust.yml", line)
    assert cause in caught.value.cause


def test_a_missing_or_ambiguous_policy_is_an_error(tmp_path):
    with pytest.raises(McptrustError, match="no such policy"):
        load(tmp_path, {}, "ci/policy.yml")
    with pytest.raises(McptrustError, match="keep one"):
        load(tmp_path, {"mcptrust.yml": "", ".github/mcptrust.yml": ""})


def test_a_policy_outside_the_root_may_extend_its_neighbours(tmp_path):
    write(tmp_path, {"all.yml": "minGrade: A", "team/ours.yml": "extends: ../all.yml"})
    assert load(tmp_path / "repo", {"x": ""}, str(tmp_path / "team/ours.yml")).min_grade == "A"


def test_values_may_be_spelled_as_yaml_users_spell_them(tmp_path):
    text = "minGrade: ' a '\nfailUnder: '80'\nrequirePinned: yes\nrequireLock: 0\nfailOn: [Drift]\nlock: USED\n"
    policy = load_chain(WorkTree(write(tmp_path, {"mcptrust.yml": text})), None).policy
    read = (
        policy.min_grade,
        policy.fail_under,
        policy.require_pinned,
        policy.require_lock,
        policy.fail_on,
        policy.lock,
    )
    assert read == ("A", 80, True, False, ["drift"], "used")
