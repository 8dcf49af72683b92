"""The regression gate: cases, goldens and expectations."""
