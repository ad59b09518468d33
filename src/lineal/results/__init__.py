"""What a fit returns, and all that can be done with it."""
