"""Why a distributed job stands still, from its flight-recorder dumps."""
