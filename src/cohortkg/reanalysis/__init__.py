"""What serves only the re-analysis of Jhee et al. (ESWC 2025): their network and their graphs' faults."""
