"""The lab's demo servers."""

import gc

# A stdio server starts once per connection. Collecting less often takes an eighth off the import of the SDK.
gc.set_threshold(50_000)
