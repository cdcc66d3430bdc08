"""The live front panel."""
