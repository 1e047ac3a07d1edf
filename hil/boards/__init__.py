"""The generated firmware on boards, emulated or real, and under static analysers."""
