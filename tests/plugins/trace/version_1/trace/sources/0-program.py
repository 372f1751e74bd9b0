def compute(vertex):
    send(1)
    broadcast(2)
