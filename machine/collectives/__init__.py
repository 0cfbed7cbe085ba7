"""Operations that all nodes take part in, as schedules for the simulator."""
