"""What a locustfile needs, in a test that `locust` itself runs. `wirelab load` uses none of it."""
