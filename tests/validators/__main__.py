from tests.validators import install

install()
