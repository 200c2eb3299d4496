from support import FASHION, events, needs_fashion


@needs_fashion
def test_the_built_in_recipe_reaches_ninety_percent_on_fashion_mnist(main):
    main("train", "pmam23", "--data", FASHION, "--out", "run")
    assert events("run", "test")[0]["accuracy"] >= 0.9
