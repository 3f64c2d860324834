"""Small networks that learn to give a trained network's outputs: the slim form, and the student."""
