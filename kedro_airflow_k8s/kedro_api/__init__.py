"""The only code that knows Kedro's versions or touches its private attributes.

tests/kedro_api/test_contract.py checks each private attribute against the installed Kedro.
"""
