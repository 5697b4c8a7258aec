"""Prints the token that AWS's signer makes for MSK: msk_token.py UNIX_TIME REGION ID SECRET [SESSION_TOKEN]"""

import sys
from datetime import datetime, timezone
from unittest.mock import patch

from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token_from_credentials_provider
from botocore.credentials import CredentialProvider, Credentials


class GivenKeys(CredentialProvider):
    """Has the keys of the command line, so that the signer looks for no others."""

    def load(self) -> Credentials:
        return Credentials(*sys.argv[3:])


def main() -> None:
    now = datetime.fromtimestamp(int(sys.argv[1]), timezone.utc)
    with patch("botocore.auth.get_current_datetime", return_value=now):
        token, _expiry = generate_auth_token_from_credentials_provider(sys.argv[2], GivenKeys())
    print(token)


main()
