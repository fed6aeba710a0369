"""Prints extraction tasks for `sconce-bench generate`, filled in from templates at random.

usage: python tasks.py COUNT [SEED]
"""

import json
import random
import sys
from collections.abc import Callable
from typing import Any

Task = tuple[str, dict[str, Any], dict[str, Any]]

STRING, INTEGER, NUMBER, BOOLEAN = ({"type": name} for name in ["string", "integer", "number", "boolean"])
DATE = {"type": "string", "format": "date"}
GIVEN = ["Amara", "Bruno", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana", "Imran", "Jonas"]
FAMILY = ["Okafor", "Lindqvist", "Moreau", "Tanaka", "Haddad", "Novak", "Reyes", "Walsh"]
CITIES = ["Lisbon", "Osaka", "Nairobi", "Tallinn", "Quito", "Perth", "Leeds", "Graz"]
GOODS = ["desk lamp", "wool blanket", "garden hose", "kettle", "bike pump", "notepad", "door mat"]


def record(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def name() -> str:
    return f"{random.choice(GIVEN)} {random.choice(FAMILY)}"


def date() -> str:
    return f"2026-{random.randint(1, 12):02}-{random.randint(1, 28):02}"


def contact() -> Task:
    who, age, city = name(), random.randint(19, 88), random.choice(CITIES)
    email = f"{who.split()[0].lower()}@example.org"
    text = random.choice(
        [
            f"{who}, {age}, lives in {city} and can be reached at {email}.",
            f"Write to {email}: {who} of {city} is {age}.",
        ]
    )
    schema = record(name=STRING, age=INTEGER, city=STRING, email={"type": "string", "format": "email"})
    return f"Extract the contact.\n\n{text}", schema, {"name": who, "age": age, "city": city, "email": email}


def order() -> Task:
    who, day, number = name(), date(), f"{random.choice('KMRT')}-{random.randint(100, 9999)}"
    items = [
        {"product": product, "quantity": random.randint(2, 30), "price": random.randint(5, 300) / 4}
        for product in random.sample(GOODS, random.randint(1, 3))
    ]
    listed = "; ".join(f"{item['product']}, {item['quantity']} units at {item['price']:g} each" for item in items)
    item_schema = record(product=STRING, quantity=INTEGER, price=NUMBER)
    schema = record(
        order_id=STRING,
        customer=STRING,
        date=DATE,
        items={"type": "array", "items": item_schema, "minItems": 1, "maxItems": 5},
    )
    expected = {"order_id": number, "customer": who, "date": day, "items": items}
    return f"Extract the order.\n\nOn {day}, {who} placed order {number}: {listed}.", schema, expected


def flight() -> Task:
    (origin, destination), day = random.sample(CITIES, 2), date()
    number, cabin = f"ZQ{random.randint(100, 999)}", random.choice(["economy", "business", "first"])
    text = f"Your {cabin} class seat on flight {number} from {origin} to {destination} is booked for {day}."
    cabins = {"enum": ["economy", "business", "first"]}
    schema = record(flight_number=STRING, origin=STRING, destination=STRING, date=DATE, cabin=cabins)
    expected = {"flight_number": number, "origin": origin, "destination": destination, "date": day, "cabin": cabin}
    return f"Extract the booking.\n\n{text}", schema, expected


def review() -> Task:
    product, stars = random.choice(GOODS), random.choice([1, 2, 4, 5])
    verdict = "It works well and I recommend it." if stars > 3 else "It broke in a week. Do not buy it."
    rating = {"type": "integer", "minimum": 1, "maximum": 5}
    schema = record(product=STRING, stars=rating, sentiment={"enum": ["positive", "negative"]}, recommended=BOOLEAN)
    sentiment = "positive" if stars > 3 else "negative"
    expected = {"product": product, "stars": stars, "sentiment": sentiment, "recommended": stars > 3}
    return f"Summarise the review.\n\nI give this {product} {stars} stars out of 5. {verdict}", schema, expected


def reading() -> Task:
    sensor, city = f"probe-{random.randint(1, 99)}", random.choice(CITIES)
    celsius, humidity = random.randint(-50, 350) / 10, random.randint(10, 99)
    text = f"{sensor} in {city} reports {celsius} degrees Celsius, with the humidity at {humidity} percent."
    schema = record(sensor_id=STRING, location=STRING, temperature=NUMBER, humidity=INTEGER)
    expected = {"sensor_id": sensor, "location": city, "temperature": celsius, "humidity": humidity}
    return f"Extract the reading.\n\n{text}", schema, expected


if __name__ == "__main__":
    random.seed(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    kinds: list[Callable[[], Task]] = [contact, order, flight, review, reading]
    for index in range(int(sys.argv[1])):
        prompt, task_schema, answer = kinds[index % len(kinds)]()
        print(json.dumps({"id": index, "prompt": prompt, "schema": task_schema, "expected": answer}))
