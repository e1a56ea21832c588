"""The labelling loop: what to label next, a page to do it on, and taking the answers in."""
