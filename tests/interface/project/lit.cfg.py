# Copy this file, unchanged, to the root of any repository that holds ttlit tests.
import ttlit.lit

ttlit.lit.configure(config, lit_config)
