"""The shipped masks, on names and values as people write them."""

import pytest

from gateway.masking.masks import Masks
from tests.policy.support import read

RANDOM = "q7Zp2xW9kL"


@pytest.fixture(scope="module")
async def shown(policy):
    masks = Masks((await read(policy)).masks)
    return lambda name, value: masks.hide({"data": {name: value}}, ("", "ConfigMap"))["data"][name]


def test_names_of_credentials_are_masked(shown):
    names = """
        PASSWORD db_password PGPASSWORD MYSQL_PWD DB_PASS dbpass passphrase API_KEY apiKey APIKEY api-key tls.key KEY
        AWS_SECRET_ACCESS_KEY clientSecret GITHUB_TOKEN token.txt BASIC_AUTH credentials.json GH_PAT StripeKey
        SSH_KEYS id_rsa store.p12 Authorization HASH_SALT myAPIKey KEY2 AWSKey
    """
    assert [name for name in names.split() if shown(name, RANDOM) != "<redacted>"] == []


def test_lookalikes_are_not(shown):
    names = """
        KEYBOARD MONKEY monkey keyboard Keycloak KEYCLOAK_URL BYPASS_CACHE COMPASS AUTHOR PATH PATTERN passive
        TOKENIZERS_PARALLELISM LOG_LEVEL TURKEY hockeyTeam keyFile SECRET_NAME publicKey
    """
    assert [name for name in names.split() if shown(name, RANDOM) != RANDOM] == []


@pytest.mark.parametrize(
    "template",
    [
        "postgres://app:{}@db:5432/shop",
        "redis://:{}@cache",
        "amqp://a:{0}@one,amqp://b:{0}@two",
        "app:{}@tcp(db:3306)/shop",
        "jdbc:postgresql://db/shop?user=app&password={}&ssl=true",
        "Server=db;User Id=app;Password={};",
        "host=db password={} sslmode=require",
        "https://hooks.test/send?api_key={}",
        "db:\n  password: {}\n  host: db\n",
        "spring.datasource.password = {}\n",
    ],
)
@pytest.mark.parametrize("password", ["hunter2", "p@ss:w/rd", "aGk+Lw=="])
def test_a_password_within_a_value_is_masked_and_the_rest_kept(shown, template, password):
    assert shown("setting", template.format(password)) == template.format("<redacted>")


@pytest.mark.parametrize(
    "value",
    [
        '{"password": "correct horse"}',
        '{"password": "quote\\"d horse"}',
        "password: correct horse\n",
        "password: |\n  correct\n  horse\nhost: db\n",
        "Password=correct horse;Server=db",
        "secret_key_base: horse",
        "-----BEGIN EC PRIVATE KEY-----\ncorrect\nhorse\n-----END EC PRIVATE KEY-----",
    ],
)
def test_a_password_with_spaces_or_on_several_lines_is_masked_whole(shown, value):
    assert "horse" not in shown("setting", value)


@pytest.mark.parametrize(
    "value",
    ["http://cart:7070/health", "git@example.com:shop/web.git", "ssh://git@host/a", "http://a:80 mail me@example.com"],
)
def test_a_value_with_no_password_is_kept(shown, value):
    assert shown("setting", value) == value


@pytest.mark.timeout(120)  # In quadratic time, each of these would take hours.
@pytest.mark.parametrize(
    "unit", ["a", "a:", "://", "://a:", " a:", "=a:", "password", 'password="', "PRIVATE KEY-----"]
)
def test_a_megabyte_that_nearly_matches_is_masked_in_time(shown, unit):
    value = f"{unit * (2**20 // len(unit))}\n\nhttp://app:hunter2@db"
    assert "hunter2" not in shown("setting", value)


async def test_secrets_and_copies_in_annotations_are_masked(policy):
    masks = Masks((await read(policy)).masks)
    secret = {"metadata": {"annotations": {"kapp.k14s.io/original": "x"}}, "data": {"a": "x"}, "stringData": {"b": "x"}}
    assert "'x'" not in repr(masks.hide(secret, ("", "Secret")))
    assert masks.hide({"binaryData": {"a.p12": "aGk="}}, ("", "ConfigMap")) == {"binaryData": {"a.p12": "<redacted>"}}
