"""Did a change make anything slower, larger or less accurate?"""
