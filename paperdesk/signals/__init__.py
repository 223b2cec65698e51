"""Models, and the machinery that trains and stores them.

Each package here is one strategy's model. The modules beside them are what all models share.
"""
