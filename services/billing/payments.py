"""The client of the payment API at PAY_URL."""

import os
from typing import Any

import httpx2

from services.billing import bugs

TIMEOUT_SECONDS = 5


class PaymentError(Exception):
    """The text is fit to show to a caller."""


class Payments:
    def __init__(self) -> None:
        url = os.environ.get("PAY_URL", "")
        timeout = None if bugs.PLANTED == "no-timeout" else TIMEOUT_SECONDS
        self._http = httpx2.Client(base_url=url, timeout=timeout, trust_env=False)

    def charge(self, invoice: str, cents: int, currency: str) -> str:
        """Returns the charge's id. The invoice's id is the idempotency key, so a second try charges nothing more."""
        amount = cents / 100 if bugs.PLANTED == "wrong-unit" else cents
        try:
            return self._create("/charges", {"amount": amount, "currency": currency}, invoice)
        except PaymentError:
            if bugs.PLANTED == "hidden-failure":
                return ""
            if bugs.PLANTED == "double-charge":
                return self._create("/charges", {"amount": amount, "currency": currency}, f"{invoice}-again")
            raise

    def send_receipt(self, charge: str) -> str:
        return self._create("/receipts", {"charge": charge}, charge)

    def _create(self, path: str, body: dict[str, Any], key: str) -> str:
        try:
            answer = self._http.post(path, json=body, headers={"Idempotency-Key": key})
            if answer.status_code == 402:
                raise PaymentError("The card was declined.")
            if answer.status_code == 400:  # it says which value it does not take, and no second try would help
                raise PaymentError(f"The payment service refused the request: {answer.text[:200]}")
            return str(answer.raise_for_status().json()["id"])
        except (httpx2.HTTPError, ValueError, LookupError, TypeError) as error:
            raise PaymentError("The payment service failed. It is safe to try again.") from error
