"""The sections of the settings that every process shares."""
