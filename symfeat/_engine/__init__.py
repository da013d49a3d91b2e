"""Terms to numbers. Two engines stand behind one interface: NumPy, and a compiled kernel."""
