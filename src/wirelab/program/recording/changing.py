"""Old names of what is now in `values`."""

from wirelab._util.source import key_of as key_of
from wirelab.values.paths import leaves as leaves
from wirelab.values.varying import is_opaque as is_opaque
from wirelab.values.varying import literal_pattern as literal_pattern
from wirelab.values.varying import names_a_changing_value as names_a_changing_value
from wirelab.values.varying import names_an_id as names_an_id
from wirelab.values.varying import tokens as tokens
