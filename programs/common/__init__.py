"""What many programs share: checks of options, work outside sweeps, rates and stopping."""
