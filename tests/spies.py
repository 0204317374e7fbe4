"""Shows which way the code went, where both ways must give the same answer."""


def spy(monkeypatch, owner, name):
    """The list of what `owner.name` returns from now on."""
    original, results = getattr(owner, name), []

    def recording(*arguments, **options):
        results.append(original(*arguments, **options))
        return results[-1]

    monkeypatch.setattr(owner, name, recording)
    return results
