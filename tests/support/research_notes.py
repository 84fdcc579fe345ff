"""Invented research notes, written and labelled by a model. They are test data, not advice.

Each topic has three rounds that each add something, then two that say the same things again in other sentences.
"""

FRESH_ROUNDS = 3
TOPICS = {
    "crazing": [
        """Crazing is a network of fine cracks in a fired glaze. It appears when the glaze shrinks more than the clay
        body during cooling, which leaves the glaze under tension. Sodium and potassium raise thermal expansion, so
        recipes rich in feldspar craze most often. Adding silica in steps of five percent is the usual first remedy.
        A thick coat cracks sooner than a thin one.""",
        """Delayed crazing has another cause: a porous body absorbs moisture over months and swells. Earthenware is
        prone to it, while vitrified stoneware with absorption below one percent is not. Factories test for it in an
        autoclave. A studio can move a cup three times between boiling water and ice water, then brush on ink to
        reveal the cracks in the glaze.""",
        """Crazed tableware loses much of its strength, and bacteria can lodge in the cracks, so restaurant inspectors
        reject it. Replacing some feldspar with a boron frit or with magnesium from talc lowers expansion without
        dulling the surface. Going too far causes shivering, where sharp flakes of glaze spring off the rims. Celadon
        collectors, on the other hand, prize a deliberate crackle.""",
        """Another handbook agrees that fine cracks form because a cooling glaze shrinks more than its clay body and
        ends up in tension. It blames the high thermal expansion of sodium and potassium in feldspar, and recommends
        more silica, a boron frit or talc as the remedy, along with a thinner coat. Lowering expansion too far
        makes flakes shiver off a rim.""",
        """A forum thread describes porous earthenware swelling as it absorbs moisture, which crazes the glaze months
        later; vitrified stoneware is safe. Posters test their cups with ice water and boiling water and look for
        cracks with ink. They warn that tableware with crazing is weaker and may hold bacteria, although a crackle is
        prized on celadon.""",
    ],
    "sqlite": [
        """In WAL mode SQLite appends changed pages to a separate log file instead of overwriting the database. Readers
        keep a consistent snapshot and do not block the writer, but there is still only one writer at a time. A
        checkpoint copies the pages back, by default once the log reaches a thousand pages.""",
        """The WAL index lives in shared memory, so every process must run on the same host: network file systems and
        some container mounts corrupt the database. A long read transaction starves checkpoints and lets the log grow
        without limit. Setting a busy timeout avoids most locking errors, except when a read is upgraded to a
        write.""",
        """With synchronous set to NORMAL, a commit skips fsync, so a power cut can lose the latest transactions though
        integrity is preserved. Copying only the main file makes an incomplete backup; use VACUUM INTO or the online
        backup API. Replication tools such as Litestream ship WAL frames to object storage for disaster recovery.""",
        """This blog post explains that changes are appended to the log, so readers see a snapshot and never block the
        single writer. Checkpoints move pages back into the database, and a long-running reader can starve them
        until the log grows huge. The author suggests a busy timeout against lock errors.""",
        """A conference talk warns against WAL on a network file system, because processes share the index through
        memory on one host. It notes that NORMAL synchronous commits may be lost when power is cut, that a copy of the
        main file alone is not a complete backup, and that Litestream replicates frames to object storage.""",
    ],
    "sourdough": [
        """A sourdough starter is a culture of wild yeast and lactic acid bacteria in flour and water. Feed it equal
        weights daily and it should double within six hours. Whole rye ferments faster than white wheat because it
        carries more enzymes and minerals. Grey liquid on top means that it is hungry.""",
        """Temperature steers the flavour. Warm, wet dough favours mild lactic acid, and cool, stiff dough favours sharp
        acetic acid. Bulk fermentation ends when the volume has risen by about half and bubbles show at the edges.
        An overnight rest in the fridge makes the loaf easier to score.""",
        """Steam in the first twenty minutes of baking keeps the crust soft so that the loaf can expand, and a covered
        iron pot traps it well. The crumb sets at about ninety-six degrees inside. Slicing before the bread has cooled
        leaves it gummy. Acidity slows mould, so sourdough keeps for days.""",
        """According to a baker's guide, wild yeast and bacteria live in the starter, which needs a daily feeding of
        flour and water and doubles in roughly six hours, faster with rye. Cooler and stiffer dough gives a sharper,
        more acetic flavour, whereas warmth gives a milder one.""",
        """A video advises ending the bulk ferment once the dough is bubbly and half again its volume, resting it in the
        fridge overnight, scoring it, and baking under cover in an iron pot, where trapped steam lets the crust
        expand. The bread must cool before it is sliced or the crumb turns gummy.""",
    ],
    "普洱": [
        """普洱茶分为生茶和熟茶，原料都是云南大叶种晒青毛茶。生茶压饼以后自然陈化，新茶苦涩明显，存放多年才转为醇和。
        熟茶经过渥堆发酵，大约四十五天就能出堆，汤色红浓，口感顺滑。渥堆工艺在上世纪七十年代定型。""",
        """仓储决定普洱茶后期的品质。温度以二十五度左右为宜，相对湿度超过百分之七十五容易发霉。茶饼吸附异味很快，
        不能放进厨房或者冰箱。北方干燥，转化缓慢但香气保留较好；广东潮湿，转化快，需要定期除湿通风。""",
        """冲泡时先用沸水润茶一到两遍，投茶量约为每百毫升六克。紫砂壶保温好，适合老茶；白瓷盖碗不夺香，便于审评。
        市场上虚标年份和冒充古树的情况很常见，购买前应当试喝，并核对生产许可和农药残留检测报告。""",
        """另一篇文章同样指出，生茶与熟茶都以云南大叶种的晒青毛茶为原料。熟茶靠渥堆发酵，四十五天左右出堆，
        口感顺滑而汤色红浓；生茶则要自然陈化，多年存放之后苦涩减退，变得醇和。""",
        """一位茶商认为仓储的温度应在二十五度上下，湿度太高茶饼就容易发霉，也要远离厨房的异味。广东转化快，北方香气好。
        他建议老茶用紫砂壶冲泡，沸水润茶两遍，购买之前先试喝，提防年份虚标。""",
    ],
    "电池": [
        """磷酸铁锂电池的循环寿命通常超过三千次，热稳定性好，不含钴和镍，所以成本较低。缺点是能量密度不如三元锂电池，
        同样的续航需要更大的重量。它的电压平台很平，管理系统难以准确估算剩余电量，需要定期充满来校准。""",
        """低温是主要短板。零下二十度时可用容量只剩一半左右，而在冰点以下充电会造成负极析锂，留下永久损伤。
        车企因此加装热泵和预热功能。长期闲置时应保持五成电量，放在阴凉的地方，避免高温加速日历老化。""",
        """退役的动力电池可以梯次利用，改作通信基站的备用电源或者家庭储能。由于缺少贵金属，湿法回收的利润很薄，
        盈亏取决于碳酸锂的价格。欧盟新法规要求披露碳足迹，并且规定了再生材料的最低比例，出口企业压力不小。""",
        """一份行业报告也提到，磷酸铁锂不含镍和钴，成本低，热稳定性较好，循环寿命在三千次以上，但能量密度比三元锂低。
        因为电压平台太平，剩余电量不好估算，车主要定期充满校准。""",
        """论坛里的车主说，低温下可用容量会少一半，冰点以下充电还会让负极析锂，所以要先预热；长期闲置就保持五成电量。
        电池退役以后多用于家庭储能和通信基站，回收利润薄，要看碳酸锂价格。""",
    ],
}
